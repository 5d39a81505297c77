"""A billion rows, 32 GB, from zarr to zarr. It needs about 35 GB of temporary space."""

import sys
import tempfile

import zarr
from zarr.codecs import BloscCodec

from benchmarks.common import Table, lazy_mixture, once, workers
from benchmarks.streaming import peak_memory, read_seconds
from dfuzzy import FuzzyCMeans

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
        with workers(2, memory_limit="2GB"):
            read, model = read_seconds(store), FuzzyCMeans(16, random_state=0)
            with peak_memory() as peaks:
                result = f"{folder}/result.zarr"
                seconds, _ = once(lambda: model.fit_to_file(store, result, memberships=None))
    table = Table(
        "1,000M x 16 uint16 with 16 clusters, on two workers of one thread and 2 GB",
        *("Rows counted", "Passes", "Read, s", "Fit and write labels, s", "In reads"),
        *("Peak client, MB", "Peak worker, MB"),
    )
    rows = f"{model.cluster_sizes_.sum():,}"
    table.add(rows, model.n_passes_, read, seconds, seconds / read, *peaks.values())


if __name__ == "__main__":
    main(*sys.argv[1:])  # a store that `generate` made earlier
