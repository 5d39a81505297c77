"""Stores and probes that the tests of memory, recovery and clusters share."""

import logging
import time
from contextlib import contextmanager

import numpy as np
import xarray as xr

from dfuzzy import FuzzyCMeans
from tests import plain


def write_scene(path, shape=(1024, 1024), chunks=(8, 128, 1024), **options):
    """32 MiB by default: large enough to be several blocks, and for a fit to need its passes."""
    rows = plain.mixture(shape[0] * shape[1], 8, 4, 0.6, dtype="f")[0]
    scene = xr.Dataset({"scene": (("band", "y", "x"), rows.T.reshape(8, *shape))})
    scene.to_zarr(path, encoding={"scene": {"chunks": chunks}}, zarr_format=2, **options)
    return path


def contents(folder):
    """All that is in a folder: each file's bytes, and None for each folder."""
    paths = folder.rglob("*")
    return {str(p.relative_to(folder)): p.read_bytes() if p.is_file() else None for p in paths}


def new_model(**parameters):
    """A model that makes six passes over the rows."""
    fixed = {"m": 2, "accelerate": False, "tol": 0, "max_iter": 4, "random_state": 0}
    return FuzzyCMeans(4, **fixed | {"init": np.eye(4, 8)} | parameters)


def assert_same_fit(model, expected, tolerance=0):
    np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_, 0, tolerance)
    np.testing.assert_allclose(model.history_, expected.history_, tolerance)
    assert model.n_samples_ == expected.n_samples_


@contextmanager
def after_passes(actions):
    """Call `actions[n]` when the nth pass has ended."""

    class Hook(logging.Handler):
        def emit(self, record):
            for number in list(actions):
                if record.getMessage().startswith(f"pass {number}:"):
                    actions.pop(number)()

    logger, hook = logging.getLogger("dfuzzy"), Hook()
    level = logger.level
    logger.addHandler(hook)
    logger.setLevel(logging.INFO)
    try:
        yield
        assert not actions
    finally:
        logger.removeHandler(hook)
        logger.setLevel(level)


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def listening(*pids):
    """The addresses on which these processes listen."""
    import psutil

    sockets = [s for pid in pids for s in psutil.Process(pid).net_connections("tcp")]
    return [s.laddr for s in sockets if s.status == psutil.CONN_LISTEN]
