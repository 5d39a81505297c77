"""Rows that are typical of no cluster: python outliers.py [table.csv]"""

import sys

import numpy as np
from sklearn.datasets import make_blobs

import dfuzzy

if len(sys.argv) > 1:
    rows = dfuzzy.open_data(sys.argv[1])
else:
    blobs, _ = make_blobs(3000, centers=[[0, 0], [8, 0], [0, 8]], random_state=0)
    rows = np.r_[blobs, np.random.default_rng(0).uniform(-15, 25, (30, 2))]

model = dfuzzy.PossibilisticFuzzyCMeans(3, scale="robust", random_state=0).fit(rows)
typicality = np.asarray(model.predict_typicality(rows)).max(axis=1)
outliers = np.flatnonzero(typicality < 0.05)
print(f"{len(outliers)} of {len(typicality)} rows are outliers, among them rows {outliers[:10]}")
