"""One FCM pass and one k-means pass, through `fit`, beside the machine's limits."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from dask.system import CPU_COUNT

from benchmarks import peers
from benchmarks.common import (
    Table,
    best,
    mixture,
    per_iteration,
    require_agreement,
    scale_of,
    shape,
    textbook,
)
from dfuzzy import FuzzyCMeans, KMeans

SHAPES = [(2_000_000, 4, 8), (1_000_000, 16, 16), (262_144, 128, 64)]
DTYPES = ["float32", "float64"]


def tolerance(X):
    """Peers that add up float32 rows in float32 drift by a few hundredths of a deviation."""
    return scale_of(X[:10_000]) * (0.1 if X.dtype == np.float32 else 1e-6)


def fcm_peer_times(X, n_clusters, m, names=None):
    """Seconds per iteration. A peer's next centres must be dfuzzy's, from the peer's own."""
    times = {}
    for name, fit in peers.fcm(X, n_clusters, m).items():
        if names is None or name in names:
            ours = textbook(FuzzyCMeans(m=m), X, np.asarray(fit(1)))(2)
            require_agreement(name, ours, fit(3), tolerance(X))
            times[name] = per_iteration(fit, 4, repeats=3, budget=3)
    return times


def kmeans_peer_times(X, start):
    """Seconds per iteration, from the same start."""
    times = {}
    ours = textbook(KMeans(), X, start)(1)
    for name, fit in peers.kmeans(X, start).items():
        require_agreement(name, ours, fit(1), tolerance(X))
        times[name] = per_iteration(fit, 10, repeats=3)
    return times


def our_pass(model, X, start, **inputs):
    """Seconds per iteration."""
    return per_iteration(textbook(model, X, start, **inputs), 20, repeats=4)


def machine_limits(dtype):
    """Multiply-adds a second in BLAS, and bytes a second read, on all cores."""
    square = np.ones((3000, 3000), dtype)
    parts = np.ones((CPU_COUNT, 2**26), np.float32)
    with ThreadPoolExecutor(CPU_COUNT) as pool:
        reading = best(lambda: list(pool.map(np.max, parts)))
    return 3000**3 / best(lambda: square @ square.T.copy()), parts.nbytes / reading


def main():
    limits = {dtype: machine_limits(dtype) for dtype in DTYPES}
    names = list(peers.fcm(None, 1, 2))
    table = Table(
        "An FCM pass, in ms; and dfuzzy's share of BLAS's arithmetic and of the memory's speed",
        *("Rows x features, clusters", "dtype", "m", "dfuzzy", *names, "Ratio", "BLAS", "Memory"),
    )
    for dtype, (n, d, c), m in itertools.product(DTYPES, SHAPES, (2.0, 1.5)):
        X = mixture(n, d, c, dtype)
        ours, theirs = our_pass(FuzzyCMeans(m=m), X, X[:c]), fcm_peer_times(X, c, m)
        shares = 2 * n * d * c / ours / limits[dtype][0], X.nbytes / ours / limits[dtype][1]
        times = (1e3 * seconds for seconds in (ours, *theirs.values()))
        ratio = min(theirs.values()) / ours
        table.add(shape(n, d, c), dtype, m, *times, ratio, *(f"{s:.0%}" for s in shares))

    names = [*peers.KMEANS_ESTIMATORS, "faiss"]
    table = Table(
        "A k-means pass, in ms", "Rows x features, clusters", "dtype", "dfuzzy", *names, "Ratio"
    )
    for dtype, (n, d, c) in itertools.product(DTYPES, SHAPES):
        X = mixture(n, d, c, dtype)
        ours, theirs = our_pass(KMeans(), X, X[:c]), kmeans_peer_times(X, X[:c])
        times = (theirs.get(name) and 1e3 * theirs[name] for name in names)
        table.add(shape(n, d, c), dtype, 1e3 * ours, *times, min(theirs.values()) / ours)


if __name__ == "__main__":
    main()
