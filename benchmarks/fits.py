"""Whole fits with defaults."""

import numpy as np

from benchmarks import peers
from benchmarks.common import Table, best, mixture, once, photograph, scale_of, shape, textbook
from benchmarks.passes import fcm_peer_times
from dfuzzy import FuzzyCMeans, KMeans

CLOSE = 1e-3  # in standard deviations
DATA = {
    "china.jpg": lambda: (photograph("china.jpg", 3).astype("f"), 8),
    "flower.jpg": lambda: (photograph("flower.jpg", 3).astype("f"), 12),
    "overlapping": lambda: (mixture(2_000_000, 8, 16, spread=0.8), 16),
    "separate": lambda: (mixture(2_000_000, 16, 16, spread=0.3), 16),
}


def fixed_point(X, centers, m):
    """The fixed point next to some centres."""
    return (
        FuzzyCMeans(len(centers), m=m, init=centers, tol=1e-7).fit(X.astype(float)).cluster_centers_
    )


def iterations_needed(X, centers, m):
    """Plain iterations from a peer's first centres until it is close to where it will end."""
    path, scale = [np.asarray(centers, float)], scale_of(X)
    while len(path) < 3000 and (len(path) < 4 or abs(path[-1] - path[-2]).max() > 3e-5 * scale):
        path.append(textbook(FuzzyCMeans(m=m), X, path[-1])(3))
    misses = np.abs(np.array(path) - fixed_point(X, path[-1], m)).max(axis=(1, 2))
    return 1 + 3 * int(np.flatnonzero(misses > CLOSE * scale)[-1])  # rounded down


def objective(model, X, centers):
    """Every answer is scored by the same code."""
    model.cluster_centers_ = np.asarray(centers, float)
    return -model.score(X)


def main():
    table = Table(
        f"A default FCM fit, and the fastest peer's time to come within {CLOSE} of its own end",
        *("Data", "Rows x features, clusters", "dfuzzy, s", "Passes", "Miss"),
        *("Peer", "Iterations", "Peer, s", "Peer's objective", "Ratio"),
    )
    for name, make in DATA.items():
        X, c = make()
        model = FuzzyCMeans(c, random_state=0)
        ours = best(lambda model=model, X=X: model.fit(X))
        m, found = model.m_, model.cluster_centers_
        miss = abs(found - fixed_point(X, found, m)).max() / scale_of(X)
        times = fcm_peer_times(X, c, m, ("tribble", "fuzzy-c-means"))
        fit = peers.fcm(X, c, m)[peer := min(times, key=times.get)]
        count = iterations_needed(X, fit(1), m)
        theirs, centers = once(lambda fit=fit, count=count: fit(count))
        excess = f"{objective(model, X, centers) / model.objective_ - 1:+.1%}"
        row = shape(*X.shape, c), ours, model.n_passes_, f"{miss:.0e}", peer, count, theirs, excess
        table.add(name, *row, theirs / ours)

    names = [*peers.KMEANS_ESTIMATORS, "faiss"]
    table = Table(
        "A default k-means fit: median seconds, and median inertia against dfuzzy's, over 3 seeds",
        *("Data", "dfuzzy", *names, "Ratio"),
    )
    for name, make in DATA.items():
        X, c = make()
        judge = KMeans(c).fit(X)
        fits = {
            name: lambda seed, kind=kind, X=X, c=c: (
                kind(c, random_state=seed).fit(X).cluster_centers_
            )
            for name, kind in {"dfuzzy": KMeans, **peers.KMEANS_ESTIMATORS}.items()
        }
        fits["faiss"] = lambda seed, X=X, c=c: peers.faiss_kmeans(X, c, seed=seed).centroids
        medians = []
        for fit in fits.values():
            runs = [once(lambda fit=fit, seed=seed: fit(seed)) for seed in range(3)]
            medians.append(
                np.median([(t, objective(judge, X, found)) for t, found in runs], axis=0)
            )
        (ours, inertia), *others = medians
        cells = (f"{t:.2f} ({other / inertia - 1:+.2%})" for t, other in others)
        table.add(name, float(ours), *cells, float(min(t for t, _ in others) / ours))


if __name__ == "__main__":
    main()
