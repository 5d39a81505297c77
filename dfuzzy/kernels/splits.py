"""For seeding: cutting each cluster in two."""

import numpy as np

from dfuzzy.kernels.jit import compiled
from dfuzzy.kernels.program import step
from dfuzzy.kernels.simd import Array


@step
def choose_sides(tile: Array, span: Array, labels: Array, planes: Array, sides: Array) -> None:
    """Label each row 2 * cluster, plus 1 if it is beyond its cluster's plane (normal, offset)."""
    n_features = tile.shape[0]
    for r in range(span[1]):
        cluster = np.uint32(labels[span[0] + r])
        height = planes[cluster, n_features]
        for j in range(n_features):
            height += planes[cluster, j] * tile[j, r]
        sides[0, r] = 2 * cluster + (height > 0)


@compiled
def highest_rows(labels: Array, scores: Array, rows: Array) -> None:
    """Set `rows[i]` to the row of cluster i with the highest score, where it has any."""
    for r in range(len(labels)):
        best = rows[labels[r]]
        if labels[best] != labels[r] or scores[r] > scores[best]:
            rows[labels[r]] = r
