"""Odd shapes and small data, beside the peers."""

import functools

import fcmeans
import numpy as np

from benchmarks import peers
from benchmarks.common import Table, best, mixture, once, shape
from benchmarks.passes import fcm_peer_times, kmeans_peer_times, our_pass
from dfuzzy import FuzzyCMeans, KMeans

SHAPES = [
    (100_003, 1, 2, "float32"),
    (100_003, 7, 5, "float64"),
    (3_000_001, 3, 13, "uint16"),
    (500_009, 2, 100, "float32"),
    (400_001, 31, 9, "float32"),
    (200_003, 33, 37, "float64"),
    (100_003, 10, 1000, "float32"),
    (100_003, 768, 10, "float32"),
]
EASY_SHAPES = [*(x for x in SHAPES if x[2] <= 10), (2_000_000, 64, 4, "float32")]
SMALL_SHAPES = [(150, 4, 3), (2_000, 10, 5), (30_000, 6, 12)]


def peer_proba(X, centers):
    """The one peer that predicts memberships with BLAS."""
    model = fcmeans.FCM(n_clusters=len(centers), trained=True)
    model._centers = centers.astype(X.dtype)
    return best(lambda: model.soft_predict(X), repeats=1)


def odd_shapes():
    table = Table(
        "Odd shapes: dfuzzy's ms, and its ratio to the fastest peer",
        *("Rows x features, clusters", "dtype", "FCM pass", "Ratio", "k-means pass", "Ratio"),
        *("predict", "Ratio", "predict_proba", "Ratio", "In fills"),
    )
    for n, d, c, dtype in SHAPES:
        X = mixture(n, d, c, dtype)
        # The peers need floats, and their conversion is not counted.
        floats = X if X.dtype.kind == "f" else mixture(n, d, c)
        fcm, kmeans = FuzzyCMeans(m=2), KMeans()
        ours = [our_pass(fcm, X, X[:c]), our_pass(kmeans, X, X[:c])]
        ours += [best(functools.partial(call, X)) for call in (kmeans.predict, fcm.predict_proba)]
        rivals = [
            kind(c, init=floats[:c], max_iter=1).fit(floats)
            for kind in peers.KMEANS_ESTIMATORS.values()
        ]
        theirs = [
            min(fcm_peer_times(floats, c, 2.0, ("tribble", "fuzzy-c-means")).values()),
            min(kmeans_peer_times(floats, floats[:c]).values()),
            min(best(functools.partial(rival.predict, floats)) for rival in rivals),
            peer_proba(floats, floats[:c]),
        ]
        fill = best(functools.partial(np.full, (n, c), 0.5, floats.dtype))
        cells = [cell for a, b in zip(ours, theirs, strict=True) for cell in (1e3 * a, b / a)]
        table.add(shape(n, d, c), dtype, *cells, ours[-1] / fill)


def easy_fits():
    table = Table(
        "A default k-means fit of separate clusters, which the peers finish in few iterations: ms",
        *("Rows x features, clusters", "dtype", "dfuzzy", *peers.KMEANS_ESTIMATORS, "Ratio"),
    )
    for n, d, c, dtype in EASY_SHAPES:
        X = mixture(n, d, c, dtype, spread=0.3)
        ours, *theirs = (
            1e3 * best(functools.partial(kind(c, random_state=0).fit, X))
            for kind in (KMeans, *peers.KMEANS_ESTIMATORS.values())
        )
        table.add(shape(n, d, c), dtype, ours, *theirs, min(theirs) / ours)


def small_data():
    table = Table(
        "Small data, in ms. A peer's fit has the restarts it needs to match dfuzzy's objective",
        *("Rows x features, clusters", "FCM fit", "tribble", "k-means fit", "scikit-learn"),
        *("predict", "scikit-learn", "predict_proba", "fuzzy-c-means"),
    )
    for n, d, c in SMALL_SHAPES:
        X = mixture(n, d, c, "float64", spread=0.4)
        fcm, kmeans = FuzzyCMeans(c, random_state=0), KMeans(c, random_state=0)
        rival = peers.KMEANS_ESTIMATORS["scikit-learn"](c).fit(X)

        def tribble(seed, X=X, c=c, fcm=fcm):
            return peers.fuzzy_c_means(X, c, fcm.m_, random_state=seed)[0]

        def scikit_learn(seed, X=X, rival=rival):
            return rival.set_params(random_state=seed).fit(X).cluster_centers_

        times = []
        for model, peer in ((fcm, tribble), (kmeans, scikit_learn)):
            times += [
                best(functools.partial(model.fit, X), repeats=20),
                time_to_match(model, X, peer),
            ]
        times += [
            best(functools.partial(model.predict, X), repeats=20) for model in (kmeans, rival)
        ]
        times += [best(functools.partial(fcm.predict_proba, X), repeats=20)]
        times += [peer_proba(X, fcm.cluster_centers_)]
        table.add(shape(n, d, c), *(1e3 * seconds for seconds in times))


def time_to_match(model, X, peer):
    """The expected time of a peer's restarts until one is within 0.1% of the model's objective."""
    seconds, runs = once(lambda: [peer(seed) for seed in range(10)])
    found, good = model.cluster_centers_, 0
    for model.cluster_centers_ in runs:
        good += -model.score(X) <= 1.001 * model.objective_
    model.cluster_centers_ = found
    return seconds / max(good, 1)


def main():
    odd_shapes()
    easy_fits()
    small_data()


if __name__ == "__main__":
    main()
