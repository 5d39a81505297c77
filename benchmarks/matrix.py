"""Every operation, through every interface and for every model."""

import subprocess
import sys
import tempfile

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
import zarr

import dfuzzy
from benchmarks.common import Table, best, mixture
from dfuzzy import FuzzyCMeans


def operations(model, X, folder, repeats=1, choose=True, **inputs):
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
    if choose:
        calls.append(lambda: dfuzzy.select(model, X, range(2, 13), **weights))
    return [1e3 * best(call, repeats) for call in calls]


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
    table.add("NumPy, 100M x 3 uint16", *operations(FuzzyCMeans(7), huge, folder, repeats=0))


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
        times = operations(model, X, folder, choose=False, **special.get(algorithm, {}))
        table.add(algorithm, *times, model.n_passes_)


def main():
    with tempfile.TemporaryDirectory() as folder:
        interfaces(folder)
        models(folder)


if __name__ == "__main__":
    main()
