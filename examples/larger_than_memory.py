"""A store that the workers cannot hold: python larger_than_memory.py [data.zarr [cluster.yaml]]

With no path, 1.3 GB of rows is generated for two local workers of 600 MB each.
"""

import sys
import tempfile

import dask.array as da

import dfuzzy

SMALL_WORKERS = {"kind": "local", "n_workers": 2, "threads_per_worker": 1, "memory_limit": "600MB"}


def generate(path):
    rng = da.random.default_rng(0)
    groups = rng.integers(5, size=(20_000_000, 1), chunks=(100_000, 1), dtype="u1")
    (
        10 * groups + rng.integers(8, size=(20_000_000, 16), chunks=(100_000, 16), dtype="i4")
    ).to_zarr(path)
    return path


if __name__ == "__main__":  # worker processes import this file
    run_on = sys.argv[2] if len(sys.argv) > 2 else SMALL_WORKERS
    with tempfile.TemporaryDirectory() as folder, dfuzzy.connect(run_on):
        store = sys.argv[1] if len(sys.argv) > 1 else generate(f"{folder}/data.zarr")
        model = dfuzzy.FuzzyCMeans(5, random_state=0, verbose=True)
        print(model.plan(store))
        model.fit(store).to_zarr(store, "large-result.zarr", memberships="uint8", overwrite=True)
    print("sizes:", model.cluster_sizes_)
