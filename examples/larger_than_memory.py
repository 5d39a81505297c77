"""A store that the workers cannot hold: python larger_than_memory.py [data.zarr [cluster.yaml]]

With no path, 1.3 GB of rows is generated for two local workers with room for 250 MB of it.
"""

import sys
import tempfile

import dask.array as da
import numpy as np

import dfuzzy

SMALL_WORKERS = {"kind": "local", "n_workers": 2, "threads_per_worker": 1, "memory_limit": "1GB"}


def generate(path):
    rng = np.random.default_rng(0)
    block = 10.0 * rng.integers(5, size=(100_000, 1)) + rng.integers(8, size=(100_000, 16))
    blocks = da.tile(da.from_array(block, chunks=-1), (100, 1))
    blocks.to_zarr(path, compressors={"name": "blosc", "configuration": {"cname": "lz4"}})
    return path


if __name__ == "__main__":  # worker processes import this file
    run_on = sys.argv[2] if len(sys.argv) > 2 else SMALL_WORKERS
    model = dfuzzy.FuzzyCMeans(5, random_state=0, verbose=True)
    with tempfile.TemporaryDirectory() as folder:
        store = sys.argv[1] if len(sys.argv) > 1 else generate(f"{folder}/data.zarr")
        with dfuzzy.connect(run_on):
            print(model.plan(store))
            model.fit(store)
            model.to_zarr(store, "large-result.zarr", memberships="uint8", overwrite=True)
    print("sizes:", model.cluster_sizes_)
