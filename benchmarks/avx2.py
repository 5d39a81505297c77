"""Passes with dfuzzy's kernels held to AVX2. The peers keep all that the processor has."""

import os

os.environ |= {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}

import itertools

from benchmarks.common import Table, mixture, shape
from benchmarks.passes import DTYPES, SHAPES, fcm_peer_times, kmeans_peer_times, our_pass
from dfuzzy import FuzzyCMeans, KMeans


def main():
    table = Table(
        "With AVX2 alone: dfuzzy's ms, and its ratio to the fastest peer",
        *("Rows x features, clusters", "dtype", "FCM pass", "Ratio", "k-means pass", "Ratio"),
    )
    for dtype, (n, d, c) in itertools.product(DTYPES, SHAPES):
        X = mixture(n, d, c, dtype)
        ours = [our_pass(model, X, X[:c]) for model in (FuzzyCMeans(m=2), KMeans())]
        theirs = (
            fcm_peer_times(X, c, 2.0, ("tribble", "fuzzy-c-means")),
            kmeans_peer_times(X, X[:c]),
        )
        pairs = zip(ours, theirs, strict=True)
        cells = [cell for a, b in pairs for cell in (1e3 * a, min(b.values()) / a)]
        table.add(shape(n, d, c), dtype, *cells)


if __name__ == "__main__":
    main()
