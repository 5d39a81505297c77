import platform

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from dfuzzy.kernels import nearest, scanning, wide_sums
from dfuzzy.kernels.sweep import Block, Preparation, Sweep
from tests.kernels.test_kernels import run_python


def sweep_of(X):
    return Sweep(Block(X), Preparation.as_is(X.dtype, X.shape[1]))


def ranked(X, centers, places=1):
    sweep = sweep_of(X)
    found = [sweep.collect(buffer) for buffer in nearest.near_centers(sweep, centers, places)]
    sweep.run()
    return found


def assert_exact(X, centers):
    (labels,), (cost,) = ranked(X, centers)
    squares, rounding = cdist(X, centers, "sqeuclidean"), 30 * np.finfo(X.dtype).eps
    assert_allclose(squares[np.arange(len(X)), labels], squares.min(axis=1), rtol=rounding)
    assert_allclose(cost, squares.min(axis=1), rtol=rounding)


KINDS = {
    "normal": lambda x: x,
    "heavy tails": lambda x: x**5,
    "far from zero": lambda x: x + 1e4,
    "tight groups far apart": lambda x: 1e-2 * x + 1e3 * np.sign(x[:, :1]),
    "one loud feature": lambda x: x * np.r_[1e3, np.ones(x.shape[1] - 1)],
    "full bytes": lambda x: np.sign(x[:, :1]) + 1e-3 * x,
    "tiny": lambda x: 1e-16 * x,
    "huge": lambda x: 1e16 * x,
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("n_features", "count"), [(1, 3), (2, 1100), (12, 333), (13, 1), (65, 513), (200, 130)]
)
def test_the_nearest_centre_is_exact(dtype, kind, n_features, count):
    rows = np.random.default_rng(count).normal(size=(301 + count, n_features))
    rows = KINDS[kind](rows).astype(dtype)
    assert_exact(rows[:311], rows[301:])  # ten rows lie on centres


@pytest.mark.parametrize("n_features", [3, 40])
def test_the_first_centre_wins_a_tie(n_features):
    rng = np.random.default_rng(0)
    X, centers = (rng.integers(3, size=(n, n_features)).astype("f") for n in (500, 700))
    assert_array_equal(ranked(X, centers)[0][0], cdist(X, centers, "sqeuclidean").argmin(axis=1))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("count", [32, 33, 35, 150])
def test_a_scan_matches_numpy_even_on_ties(dtype, count):
    rng = np.random.default_rng(0)
    X, centers = (rng.integers(4, size=(n, 3)).astype(dtype) for n in (500, count))
    sweep = sweep_of(X)
    labels, cost = (sweep.collect(x)[0] for x in scanning.measure_all(sweep, centers))
    sweep.run()
    squares = cdist(X, centers, "sqeuclidean")
    assert_array_equal(labels, squares.argmin(axis=1))
    assert_array_equal(cost, squares.min(axis=1))


@pytest.mark.parametrize("n_features", [4, 100])
def test_several_places_hold_the_nearest_centres(n_features):
    rng = np.random.default_rng(0)
    X, centers = (rng.normal(size=(n, n_features)).astype("f") for n in (300, 1024))
    labels, cost = ranked(X, centers, 8)
    squares = cdist(X, centers, "sqeuclidean")
    assert (labels.T[:, :, None] == squares.argsort()[:, None, :2]).any(axis=1).all()
    assert_allclose(cost.T, np.sort(squares)[:, :8], rtol=0.02)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="other processors take that way anyway")
def test_screening_is_exact_without_the_byte_instruction():
    script = """
import numpy as np
from tests.kernels.test_nearest import assert_exact
rows = np.random.default_rng(0).normal(size=(400, 70)).astype("f")
assert_exact(rows[:200], rows[200:])
print("exact")
"""
    assert run_python(script, NUMBA_CPU_NAME="generic") == "exact\n"


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float64", 1e-12)])
@pytest.mark.parametrize(("n_features", "count"), [(96, 64), (131, 67)])
def test_wide_sums_match_numpy(dtype, tolerance, n_features, count):
    X = np.random.default_rng(0).normal(size=(531, n_features)).astype(dtype)
    sweep = sweep_of(X)
    found = wide_sums.mean_sums(sweep, sweep.values[:count])
    sweep.run()
    pull = X[:, :count].T.astype(float)
    assert_allclose(found["moment"], pull @ X, tolerance, tolerance)
    assert_allclose(found["mass"][:, 0], pull.sum(axis=1), tolerance, tolerance)
