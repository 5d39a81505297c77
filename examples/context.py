"""Clusters within low and high values of one column: python context.py [table.csv [COLUMN]]

With no path, the diabetes data that scikit-learn ships is split by the disease's progression.
"""

import sys

import pandas as pd
from sklearn.datasets import load_diabetes

import dfuzzy
from dfuzzy.contexts import triangular

if len(sys.argv) > 1:
    table = pd.read_csv(sys.argv[1]).select_dtypes("number")
else:
    table = load_diabetes(as_frame=True, scaled=False).frame[["age", "bmi", "bp", "target"]]
name = sys.argv[2] if len(sys.argv) > 2 else table.columns[-1]
values = table.pop(name)

lowest, middle, highest = values.min(), values.median(), values.max()
contexts = {
    "low": triangular(values, lowest, lowest, middle),
    "middling": triangular(values, lowest, middle, highest),
    "high": triangular(values, middle, highest, highest),
}
template = dfuzzy.ConditionalCMeans(2, scale="standard", random_state=0)
for level, model in template.fit_contexts(table, contexts).items():
    print(f"\n{level} {name}")
    print(pd.DataFrame(model.cluster_centers_, columns=table.columns).round(1))
