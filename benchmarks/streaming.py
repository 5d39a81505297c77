"""Stores that do not fit in the workers' memory."""

import contextlib
import tempfile
import threading
import time

import dask.array as da
import numpy as np
import psutil

from benchmarks.common import Table, best, lazy_mixture, once, per_iteration, textbook, workers
from dfuzzy import FuzzyCMeans


@contextlib.contextmanager
def peak_memory():
    """The peak resident size, in MB, of this process and of its largest child."""
    peaks, done, client = {"client": 0.0, "worker": 0.0}, threading.Event(), psutil.Process()
    children = client.children(recursive=True)

    def watch():
        while not done.is_set():
            for name, group in (("client", [client]), ("worker", children)):
                peaks[name] = max([peaks[name], *(p.memory_info().rss / 1e6 for p in group)])
            time.sleep(0.05)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def fit_and_write(store, result, **options):
    """Seconds to fit and to write, and the model."""
    fitting, model = once(lambda: FuzzyCMeans(16, random_state=0).fit(store))
    return fitting, once(lambda: model.to_zarr(store, result, **options))[0], model


def read_seconds(store):
    """The time that Dask takes to read and decode a store, and do nothing with it."""
    lazy = da.from_zarr(store).map_blocks(lambda block: block[:1, :1].copy(), chunks=(1, 1))
    return best(lazy.compute, repeats=1)


def main():
    table = Table(
        "16 features and 16 clusters, in zstd zarr, on two workers of one thread and 1 GB",
        *("Rows", "GB", "Read, s", "Pass, in reads", "Passes", "Fit, s", "Write, s"),
        *("Fit and write, in reads", "Peak client, MB", "Peak worker, MB"),
    )
    for n_rows in (6_000_000, 60_000_000):
        with tempfile.TemporaryDirectory() as folder, workers(2, memory_limit="1GB"):
            store = f"{folder}/data.zarr"
            lazy_mixture(n_rows, 16, 16, 125_000).to_zarr(store)
            start = np.asarray(da.from_zarr(store)[:16])
            fit_and_write(da.from_zarr(store)[:1_000_000], f"{folder}/warm.zarr")
            read = read_seconds(store)
            a_pass = per_iteration(textbook(FuzzyCMeans(m=2), store, start), 2, repeats=0)
            with peak_memory() as peaks:
                fitting, writing, model = fit_and_write(store, f"{folder}/result.zarr")
            in_reads = a_pass / read, model.n_passes_, fitting, writing, (fitting + writing) / read
            table.add(f"{n_rows:,}", n_rows * 64 / 1e9, read, *in_reads, *peaks.values())


if __name__ == "__main__":
    main()
