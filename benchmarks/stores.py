"""Store to store: a fit with its result, beside plain copies of the same bytes.

python -m benchmarks.stores [--side PIXELS] [PART ...]
"""

import argparse
import contextlib
import itertools
import os
import shutil
import tempfile
import time
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import xarray as xr
import zarr
from PIL import Image
from sklearn.datasets import load_sample_image
from zarr.codecs import BloscCodec

import dfuzzy
from benchmarks.common import Table, best, once, workers
from dfuzzy import FuzzyCMeans, GaussianMixture, KMeans

CHUNK, N_CLUSTERS = 1024, 7
LIMIT = "1GiB"


def images():
    """Real images as (6, height, width) bytes; a photograph's other bands are its mirror image."""
    found = {}
    for name in ("china", "flower"):
        pixels = np.moveaxis(load_sample_image(f"{name}.jpg"), -1, 0)
        found[name] = np.concatenate([pixels, pixels[:, :, ::-1]]) * np.float32(40)
    if folder := os.environ.get("DFUZZY_TEST_DATA"):
        found["landsat"] = dfuzzy.open_data(f"{folder}/arcachon_landsat8.tif").values.astype("f")
    return found


def write_scene(path, bands, side):
    """An image enlarged, with a sensor's noise, so that no two chunks are alike."""
    scene = zarr.open_group(path, mode="w").create_array(
        "scene",
        shape=(len(bands), side, side),
        chunks=(len(bands), CHUNK, CHUNK),
        dtype="uint16",
        dimension_names=("band", "y", "x"),
    )
    noise = np.random.default_rng(0).integers(64, size=(len(bands), 2 * CHUNK, CHUNK), dtype="u2")
    pictures, zoom = list(map(Image.fromarray, bands)), np.array(bands.shape[:0:-1] * 2) / side
    for k, (y, x) in enumerate(itertools.product(range(0, side, CHUNK), repeat=2)):
        box = tuple(np.array([x, y, x + CHUNK, y + CHUNK]) * zoom * (1 - 1e-9))
        parts = [one.resize((CHUNK, CHUNK), Image.Resampling.BILINEAR, box) for one in pictures]
        chunk = np.array(parts, "u2") + noise[:, k % CHUNK :][:, :CHUNK]
        scene[:, y : y + CHUNK, x : x + CHUNK] = chunk
    return str(path)


def model(seed=0, kind=FuzzyCMeans):
    return kind(N_CLUSTERS, random_state=seed)


def timed(write, path):
    """The seconds that `write(path)` takes, and what it gives. Its output is removed."""
    seconds, outcome = once(lambda: write(path))
    shutil.rmtree(path) if os.path.isdir(path) else Path(path).unlink(missing_ok=True)
    return seconds, outcome


def read_seconds(store):
    lazy = da.from_zarr(f"{store}/scene").map_blocks(
        lambda x: x[:1, :1, :1].copy(), chunks=(1, 1, 1)
    )
    return best(lazy.compute, repeats=1)


def _fractions(block):
    """Seven float32 layers that compress as memberships do, at the least cost."""
    out = np.empty((N_CLUSTERS, *block.shape[1:]), np.float32)
    np.divide(np.float32(1), block + 1, out=out[: len(block)], dtype=np.float32)
    out[len(block) :] = out[0]
    return out


def copy(store, path):
    """Read a store with Dask, and write seven float32 layers with dfuzzy's codec."""
    scene = da.from_zarr(f"{store}/scene")
    layers = scene.map_blocks(_fractions, chunks=((N_CLUSTERS,), *scene.chunks[1:]), dtype="f")
    codec = BloscCodec(cname="lz4", shuffle="shuffle")
    shapes = {"shape": layers.shape, "chunks": layers.chunksize}
    layers.store(zarr.create_array(path, **shapes, dtype="f", compressors=codec), lock=False)


@contextlib.contextmanager
def machine(name, limit=LIMIT):
    cluster = workers(2, memory_limit=limit) if name == "workers" else contextlib.nullcontext()
    with cluster, dask.config.set({"dfuzzy.memory-limit": limit, "num_workers": 2}):
        yield


def reads(scenes, folder):
    table = Table("Passes of a fit with its result, by seed", "Image", "FCM", "k-means", "Mixture")
    with machine("threads"):
        for name, store in scenes.items():
            seeds = {FuzzyCMeans: range(5), KMeans: [0], GaussianMixture: [0]}
            passes = [[model(x, kind).fit(store).n_passes_ for x in seeds[kind]] for kind in seeds]
            table.add(name, *(", ".join(map(str, counts)) for counts in passes))


def copies(scenes, folder):
    table = Table(
        f"zarr to zarr, {N_CLUSTERS} clusters, under {LIMIT} for each process",
        *("Image", "On", "Read, s", "Copy, s", "Passes", "Fit, in reads", "float32, in copies"),
        *("uint8, in float32", "Half the memory, in float32"),
    )
    out, (first, *_) = f"{folder}/out.zarr", scenes.values()
    for where in ("threads", "workers"):
        found = {}
        with machine(where):
            timed(lambda path: model().fit_to_file(first, path, memberships="uint8"), out)
            for name, store in scenes.items():
                read, copied = read_seconds(store), timed(lambda x, s=store: copy(s, x), out)[0]
                fit, fitted = once(lambda s=store: model().fit(s))
                full, packed = (to_file(store, out, memberships=x) for x in ("float32", "uint8"))
                ratios = fit / read, full / copied, packed / full
                found[name] = full, (read, copied, fitted.n_passes_, *ratios)
        # A worker needs 400 MiB for itself, so this halves the rest.
        with machine(where, "512MiB" if where == "threads" else "712MiB"):
            to_file(first, out)
            for name, (full, cells) in found.items():
                table.add(name, where, *cells, to_file(scenes[name], out) / full)


def to_file(X, path, **options):
    return timed(lambda path: model().fit_to_file(X, path, **options), path)[0]


@contextlib.contextmanager
def s3_server():
    """Options for an S3 server in this process, and the list that holds its delay in seconds."""
    import logging

    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server, delay = ThreadedMotoServer("127.0.0.1", 0, verbose=False), [0.0]
    server.start()
    application = server._server.app
    server._server.app = lambda *request: time.sleep(delay[0]) or application(*request)
    url = "http://{}:{}".format(*server.get_host_and_port())
    try:
        yield {"endpoint_url": url, "key": "testing", "secret": "testing"}, delay
    finally:
        server.stop()


def s3(scenes, folder):
    import s3fs

    table = Table("From S3 to a local store", "On", "Seconds", "With 50 ms a request", "Ratio")
    with s3_server() as (options, delay):
        bucket = s3fs.S3FileSystem(**options)
        bucket.mkdir("bucket")
        bucket.put(next(iter(scenes.values())), "bucket/in.zarr", recursive=True)
        for where in ("threads", "workers"):
            with machine(where):
                seconds = []
                for delay[0] in (0, 0, 0.05):  # the first warms up
                    X = dfuzzy.open_data("s3://bucket/in.zarr", options)
                    seconds.append(to_file(X, f"{folder}/out.zarr"))
                table.add(where, *seconds[1:], seconds[2] / seconds[1])


def formats(scenes, folder):
    import pyarrow as pa
    import pyarrow.parquet as pq
    import rasterio

    table = Table("Other formats, on threads", "Format", "Library, s", "dfuzzy, s", "Ratio")
    scene = xr.open_zarr(next(iter(scenes.values())), consolidated=False).scene
    bands = scene[:, ::2, ::2].values
    rows = pa.table({f"band_{k}": band.ravel() for k, band in enumerate(bands)})
    pq.write_table(rows, f"{folder}/in.parquet")
    profile = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    profile |= {"dtype": "uint16", "tiled": True, "compress": "deflate"}
    with rasterio.open(f"{folder}/in.tif", "w", **profile) as file:
        file.write(bands)

    def with_pyarrow(source, result):
        rows = pq.read_table(result)
        return once(lambda: [pq.read_table(source), write(rows)])[0]

    def write(rows):
        pq.write_table(rows, f"{folder}/copy.parquet", use_dictionary=["label"])

    def with_gdal(source, result):
        with rasterio.open(result) as file:
            layers, profile = file.read(), file.profile | {"zlevel": 1, "num_threads": 2}
        start = time.perf_counter()
        with rasterio.open(source, num_threads=2) as file:
            file.read()
        with rasterio.open(f"{folder}/copy.tif", "w", **profile) as file:
            file.write(layers)
        return time.perf_counter() - start

    libraries = {"parquet": with_pyarrow, "parquet/": with_pyarrow, "tif": with_gdal}
    for ending, library in libraries.items():
        source, result = f"{folder}/in.{ending.rstrip('/')}", f"{folder}/out.{ending}"
        model().fit_to_file(source, result, overwrite=True)
        ours = to_file(source, f"{folder}/timed.{ending}")
        table.add(ending, theirs := library(source, result), ours, ours / theirs)


PARTS = {part.__name__: part for part in (reads, copies, s3, formats)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--side", type=int, default=6 * CHUNK, help=f"a multiple of {CHUNK}")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scenes = {k: write_scene(f"{folder}/{k}.zarr", x, given.side) for k, x in images().items()}
        for name in given.parts or PARTS:
            PARTS[name](scenes, folder)


if __name__ == "__main__":
    main()
