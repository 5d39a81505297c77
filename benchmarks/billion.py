"""A billion rows, 32 GB, from zarr to zarr. It needs about 35 GB of temporary space."""

import sys
import tempfile

import zarr
from zarr.codecs import BloscCodec

from benchmarks.common import Table, lazy_mixture, workers
from benchmarks.streaming import fit_and_write, peak_memory

N_ROWS, CHUNK_ROWS = 1_000_000_000, 1_000_000


def generate(store):
    rows = lazy_mixture(N_ROWS, 16, 16, CHUNK_ROWS, dtype="uint16")
    codec = BloscCodec(cname="lz4", shuffle="shuffle")
    layout = {"shape": rows.shape, "chunks": rows.chunksize, "dtype": rows.dtype}
    rows.store(zarr.create_array(store, compressors=codec, **layout), lock=False)
    return store


def main(store=None):
    with tempfile.TemporaryDirectory() as folder:
        store = store or generate(f"{folder}/data.zarr")
        with workers(2, memory_limit="2GB"), peak_memory() as peaks:
            fitting, writing, model = fit_and_write(
                store, f"{folder}/result.zarr", memberships=None
            )
    table = Table(
        "1,000M x 16 uint16 with 16 clusters, on two workers of one thread and 2 GB",
        *(
            "Rows counted",
            "Passes",
            "Fit, s",
            "Write labels, s",
            "Peak client, MB",
            "Peak worker, MB",
        ),
    )
    table.add(f"{model.cluster_sizes_.sum():,}", model.n_passes_, fitting, writing, *peaks.values())


if __name__ == "__main__":
    main(*sys.argv[1:])  # a store that `generate` made earlier
