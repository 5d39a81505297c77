"""Odd shapes, every interface and every model, to find what is slow."""

import functools
import subprocess
import sys
import tempfile

import dask.array as da
import fcmeans
import numpy as np
import pandas as pd
import xarray as xr
import zarr

import dfuzzy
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


def operations(model, X, folder, **inputs):
    """Milliseconds for each thing that can be done with X."""

    def computed(result):
        return result.compute() if hasattr(result, "compute") else result

    weights = {"sample_weight": inputs.pop("sample_weight", None)}
    soft = getattr(model, "predict_proba", None) or model.predict_typicality
    calls = [
        lambda: model.fit(X, **weights, **inputs),
        lambda: computed(model.predict(X, **inputs)),
        lambda: computed(soft(X, **inputs)),
        lambda: model.to_zarr(X, f"{folder}/out.zarr", overwrite=True, **inputs),
        lambda: dfuzzy.validity(model, X, **weights, **inputs),
    ]
    if isinstance(model, FuzzyCMeans):
        calls.append(lambda: dfuzzy.select(model, X, range(2, 13), **weights))
    return [1e3 * best(call, repeats=2, budget=1) for call in calls]


OPERATIONS = ("fit", "predict", "predict_proba", "to_zarr", "validity", "select")


def interfaces(folder):
    X = mixture(4_000_000, 6, 7, spread=0.4)
    gappy, lazy = X.copy(), da.from_array(X, (500_000, 6))
    gappy[::5, 2] = np.nan
    frame = pd.DataFrame(X, columns=list("abcdef"))
    frame.to_parquet(f"{folder}/in.parquet", row_group_size=500_000)
    zarr.create_array(f"{folder}/in.zarr", data=X, chunks=lazy.chunksize)
    kinds = {
        "NumPy": X,
        "NumPy, weights": X,
        "NumPy, missing rows": gappy,
        "NumPy, uint16": mixture(*X.shape, 7, "uint16", spread=0.4),
        "NumPy, float64": X.astype(float),
        "pandas": frame,
        "Dask": lazy,
        "xarray on Dask": xr.DataArray(lazy, dims=("row", "band")),
        "zarr": f"{folder}/in.zarr",
        "Parquet": f"{folder}/in.parquet",
    }
    table = Table("FCM on 4M x 6 with 7 clusters, in ms", "Input", *OPERATIONS)
    for name, data in kinds.items():
        inputs = {"sample_weight": 1 + X[:, 0] ** 2} if "weights" in name else {}
        table.add(name, *operations(FuzzyCMeans(7, random_state=0), data, folder, **inputs))
    command = [sys.executable, "-m", "dfuzzy", "fit", f"{folder}/in.zarr", f"{folder}/out.zarr"]
    command += ["--clusters=7", "--overwrite"]
    seconds = best(lambda: subprocess.run(command, check=True, capture_output=True), repeats=1)
    table.add("`dfuzzy fit`, zarr to zarr", 1e3 * seconds, *[None] * 5)
    huge = np.tile(mixture(1_000_000, 3, 7, "uint16", spread=0.4), (100, 1))
    table.add("NumPy, 100M x 3 uint16", *operations(FuzzyCMeans(7), huge, folder))


def models(folder):
    X = mixture(1_000_003, 5, 9, spread=0.25)
    special = {"conditional": {"context": X[:, 0] > 0}, "inclusion": {"spread": 0.1}}
    table = Table(
        "Every model on 1M x 5 with 9 clusters, in ms", "Model", *OPERATIONS[:-1], "Passes"
    )
    for algorithm, name in dfuzzy.ALGORITHMS.items():
        model = getattr(dfuzzy, name)(random_state=0)
        own = {"meanshift": {}, "minkowski": {"n_clusters": 9, "p": 1}}
        model.set_params(**own.get(algorithm, {"n_clusters": 9}))
        times = operations(model, X, folder, **special.get(algorithm, {}))
        table.add(algorithm, *times[:5], model.n_passes_)


def main():
    odd_shapes()
    small_data()
    with tempfile.TemporaryDirectory() as folder:
        interfaces(folder)
        models(folder)


if __name__ == "__main__":
    main()
