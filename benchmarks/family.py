"""A pass of each model, in FCM passes and beside the peers that have the model.

The peers' variants differ in their details, so only times are compared here; the tests judge the
answers.
"""

import contextlib
import io

import fcmeans
import numpy as np
import soft_clustering

import dfuzzy
from benchmarks.common import Table, mixture, once
from benchmarks.passes import DTYPES, our_pass

N_ROWS, N_FEATURES, N_CLUSTERS = 1_000_000, 16, 16
PEER_ROWS = 125_000  # peers take seconds a pass, and their time per row only grows with more


def peer_fits(X):
    c, seed = N_CLUSTERS, {"random_state": 0}

    def fc(kind, **more):
        return lambda n: kind(n_clusters=c, max_iter=n, error=1e-9, **seed, **more).fit(X)

    def minkowski(p):
        return {"fuzzy-c-means": fc(fcmeans.FCM, distance="minkowski", distance_params={"p": p})}

    def pcm(n):  # its `fit` also gives its FCM start `max_iter` iterations, so step it by hand
        model = fcmeans.PCM(n_clusters=c, max_iter=1, **seed)
        model.fit(X)
        for _ in range(n):
            model._update_centers(X)
            model._update_u(X)

    soft = soft_clustering
    return {
        "PCM": {
            "fuzzy-c-means": pcm,
            "soft-clustering": lambda n: soft.PCM(
                max_iter=n, tol=0, init="random", **seed
            ).fit_predict(X, c),
        },
        "PFCM": {"soft-clustering": lambda n: soft.PFCM(c, max_iter=n, tol=0.0, **seed).fit(X)},
        "Kernel": {
            "fuzzy-c-means": fc(fcmeans.KFCM),
            "soft-clustering": lambda n: soft.KFCM(c, sigma=5.0, epsilon=1e-30, max_iter=n).fit(X),
        },
        "Gustafson-Kessel": {
            "fuzzy-c-means": fc(fcmeans.GK),
            "soft-clustering": lambda n: soft.GK(
                max_iter=n, tol=0, init="random", **seed
            ).fit_predict(X, c),
        },
        **{f"Minkowski, p = {p}": minkowski(p) for p in (1, 1.5, 3, 4.5)},
    }


def our_models(X):
    rng, m = np.random.default_rng(0), {"m": 2}
    return {
        "FCM": (dfuzzy.FuzzyCMeans(**m), {}),
        "Conditional": (dfuzzy.ConditionalCMeans(**m), {"context": rng.random(len(X))}),
        "PCM": (dfuzzy.PossibilisticCMeans(**m), {}),
        "PFCM": (dfuzzy.PossibilisticFuzzyCMeans(**m), {}),
        "Kernel": (dfuzzy.KernelCMeans(**m), {}),
        "Inclusion": (dfuzzy.InclusionCMeans(**m), {"spread": rng.random(X.shape, X.dtype) / 4}),
        "Gustafson-Kessel": (dfuzzy.GustafsonKessel(**m), {}),
        **{
            f"Minkowski, p = {p}": (dfuzzy.MinkowskiCMeans(p=p, **m), {})
            for p in (1, 1.5, 3, 4.5, np.inf)
        },
    }


def peer_pass(fit):
    with contextlib.redirect_stdout(io.StringIO()):  # one of them reports every fit
        fit(1)
        return (once(lambda: fit(4))[0] - once(lambda: fit(1))[0]) / 3 * N_ROWS / PEER_ROWS


def main():
    table = Table(
        "A pass over 1M x 16 with 16 clusters, at m = 2",
        *("Model", "dtype", "dfuzzy, ms", "FCM passes", "Fastest peer", "Peer, ms", "Ratio"),
    )
    for dtype in DTYPES:
        X = mixture(N_ROWS, N_FEATURES, N_CLUSTERS, dtype, spread=0.3)
        start = dfuzzy.FuzzyCMeans(N_CLUSTERS, m=2, random_state=0).fit(X).cluster_centers_
        rivals, ours = peer_fits(X[:PEER_ROWS]), {}
        for name, (model, inputs) in our_models(X).items():
            ours[name] = seconds = our_pass(model, X, start, **inputs)
            theirs = {peer: peer_pass(fit) for peer, fit in rivals.get(name, {}).items()}
            peer = min(theirs, key=theirs.get, default=None)
            versus = (peer, 1e3 * theirs[peer], theirs[peer] / seconds) if peer else [None] * 3
            table.add(name, dtype, 1e3 * seconds, seconds / ours["FCM"], *versus)


if __name__ == "__main__":
    main()
