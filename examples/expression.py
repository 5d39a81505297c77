"""Genes with like time courses, gaps and all: python expression.py [genes.csv]

The table has a line for each gene: its name, then its level at each time.
"""

import sys

import numpy as np
import pandas as pd

import dfuzzy

if len(sys.argv) > 1:
    genes = pd.read_csv(sys.argv[1], index_col=0)
else:
    rng = np.random.default_rng(0)
    phases, heights = rng.integers(8, size=(2000, 1)) * np.pi / 4, rng.uniform(1, 3, (2000, 1))
    levels = heights * np.sin(np.linspace(0, 4 * np.pi, 17) + phases) + rng.normal(
        0, 0.4, (2000, 17)
    )
    genes = pd.DataFrame(levels).mask(rng.random(levels.shape) < 0.1).rename("gene{}".format)

# Scaling each row compares the profiles' shapes, whatever their levels.
model = dfuzzy.FuzzyCMeans(8, scale="row", missing="partial", random_state=0).fit(genes)
memberships = model.predict_proba(genes)
print(f"m = {model.m_:.3g}; {model.n_skipped_} genes have no value at all")
for cluster, column in memberships.items():
    core = column[column > 0.7].sort_values(ascending=False)
    print(f"cluster {cluster}: {len(core)} core genes, led by {', '.join(core.index[:3])}")
