"""Data, timing and tables for the suites."""

import contextlib
import time
import warnings

import dask.array as da
import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

import dfuzzy

# Peers warn of being stopped early, which is the point.
warnings.simplefilter("ignore")


def mixture(n_rows, n_features, n_clusters, dtype="float32", spread=1.0, seed=0):
    """Rows around standard normal means. At `spread` 1 the clusters overlap."""
    rng = np.random.default_rng(seed)
    means = rng.normal(size=(n_clusters, n_features)).astype(np.float32)
    rows = rng.standard_normal((n_rows, n_features), np.float32)
    rows *= spread
    rows += means[rng.integers(n_clusters, size=n_rows)]
    return (rows * 1000 + 20_000 if dtype == "uint16" else rows).astype(dtype, copy=False)


def lazy_mixture(n_rows, n_features, n_clusters, chunk_rows, spread=1.0, dtype="float32"):
    """A mixture of any size, as windows at random on a pool of four chunks' rows."""

    def chunk(block_id, block_info):
        pool = _pool(4 * chunk_rows, n_features, n_clusters, dtype, spread)
        start = np.random.default_rng(block_id).integers(3 * chunk_rows)
        return pool[start : start + block_info[None]["chunk-shape"][0]].copy()

    chunks = da.core.normalize_chunks((chunk_rows, -1), (n_rows, n_features))
    return da.map_blocks(chunk, chunks=chunks, meta=np.empty((0, 0), dtype))


_POOLS = {}


def _pool(*recipe):
    if recipe not in _POOLS:
        _POOLS[recipe] = mixture(*recipe)
    return _POOLS[recipe]


def photograph(name, zoom=1):
    """The pixels of one of scikit-learn's photographs, enlarged."""
    image = Image.fromarray(load_sample_image(name))
    return np.asarray(image.resize((image.width * zoom, image.height * zoom))).reshape(-1, 3)


def once(call):
    """The seconds that a call takes, and its result."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def best(call, repeats=5, budget=2.0):
    """The shortest of several timings; slow calls are repeated less."""
    time.sleep(0.1)  # a peer's threads may still be spinning
    times = [once(call)[0]]
    while len(times) <= repeats and sum(times[1:]) < budget:
        times.append(once(call)[0])
    return min(times)


def per_iteration(fit, extra, **timing):
    """What one more iteration costs through `fit(n_iter)`."""
    return (best(lambda: fit(1 + extra), **timing) - best(lambda: fit(1), **timing)) / extra


def textbook(model, X, start, **inputs):
    """`fit(n_iter)`, which makes that many plain iterations and gives the centres."""
    model.set_params(n_clusters=len(start), init=start, accelerate=False, tol=0)
    return lambda n_iter: model.set_params(max_iter=n_iter).fit(X, **inputs).cluster_centers_


def scale_of(X):
    """The root mean variance of the features."""
    return float(np.sqrt(X.var(axis=0, dtype=float).mean()))


def require_agreement(what, ours, theirs, tolerance):
    """Stop the benchmark if two answers differ."""
    if not (gap := np.abs(np.subtract(ours, theirs)).max()) <= tolerance:
        raise AssertionError(f"{what} differs from dfuzzy by {gap:.3g}, more than {tolerance:.3g}")


@contextlib.contextmanager
def workers(count, **options):
    """Single-threaded worker processes, with dfuzzy imported."""
    config = {"kind": "local", "n_workers": count, "threads_per_worker": 1, **options}
    with dfuzzy.connect(config) as client:
        yield client


class Table:
    """A Markdown table, printed a line at a time."""

    def __init__(self, title, *columns):
        print(f"\n{title}\n")
        self.add(*columns)
        self.add(*["---"] * len(columns))

    def add(self, *cells):
        print("| " + " | ".join(map(_cell, cells)) + " |", flush=True)


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return "" if value is None else str(value)


def shape(n_rows, n_features, n_clusters):
    """A shape in words."""
    rows = f"{n_rows / 1e6:.3g}M" if n_rows >= 1e6 else f"{n_rows:,}"
    return f"{rows} x {n_features}, {n_clusters}"
