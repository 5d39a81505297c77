"""Passes over arrays that are persisted on worker processes."""

import dask.array as da
import dask_ml.cluster
from distributed import wait

from benchmarks.common import (
    Table,
    best,
    lazy_mixture,
    per_iteration,
    require_agreement,
    textbook,
    workers,
)
from benchmarks.passes import our_pass
from dfuzzy import FuzzyCMeans, KMeans


def persisted(n_rows, chunk_rows, n_features=16):
    X = lazy_mixture(n_rows, n_features, 16, chunk_rows).persist()
    wait(X)
    return X, X[:16].compute()


def main():
    table = Table("On worker processes of one thread each, 16 clusters", "Measure", "Value")
    with workers(2):
        X, start = persisted(8_000_000, 250_000)
        ours = our_pass(FuzzyCMeans(m=2), X, start)

        def peer(n_iter, X=X):
            model = dask_ml.cluster.KMeans(16, init=start, max_iter=n_iter, tol=0)
            return model.fit(X).cluster_centers_

        require_agreement("dask-ml", textbook(KMeans(), X, start)(1), peer(1), 0.01)
        theirs = per_iteration(peer, 3, repeats=1)
        table.add("FCM pass over 8M x 16 on two workers, ms", 1e3 * ours)
        table.add("dask-ml's k-means iteration, ms", 1e3 * theirs)
        table.add("Ratio", theirs / ours)
        del X, peer
        # With next to no arithmetic, what is left is scheduling.
        X, start = persisted(1_000_000, 1000, n_features=1)
        table.add(
            "A pass over 1000 tiny chunks, ms", 1e3 * our_pass(FuzzyCMeans(m=2), X, start[:2])
        )
        del X
        for n_blocks in (1000, 20):
            X, start = persisted(20_000_000, 20_000_000 // n_blocks)
            seconds = our_pass(FuzzyCMeans(m=2), X, start)
            table.add(f"FCM pass over 20M x 16 in {n_blocks} chunks, ms", 1e3 * seconds)
            del X
        # Blocks that are not resident take a task each to read and to sweep.
        model = FuzzyCMeans(1).fit(start)
        for n_blocks in (1000, 250):
            X = da.zeros((2**16 * 1000, 16), dtype="f", chunks=(2**16 * 1000 // n_blocks, 16))
            seconds = best(lambda model=model, X=X: model.score(X), repeats=2, budget=8)
            table.add(f"A light pass over 4 GB, streamed in {n_blocks} blocks, ms", 1e3 * seconds)
    times = {}
    for count in (1, 2):
        with workers(count):
            X, start = persisted(96_000_000, 500_000)
            times[count] = our_pass(FuzzyCMeans(m=2), X, start)
            table.add(f"FCM pass over 96M x 16 on {count}, ms", 1e3 * times[count])
            del X
    table.add("Speed-up of two workers", times[1] / times[2])


if __name__ == "__main__":
    main()
