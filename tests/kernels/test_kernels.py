import os
import platform
import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from dfuzzy.fitting.memberships import Crisp, Fuzzy
from dfuzzy.fitting.rule import Iteration, MeanRule
from dfuzzy.kernels import rules
from dfuzzy.kernels.simd import VECTOR_BYTES
from dfuzzy.kernels.sweep import WEIGHT, Block, Preparation, Sweep
from dfuzzy.runtime.jobs import run_jobs
from tests import plain


def as_is(n_features, dtype, **how):
    return Preparation(np.dtype(dtype), np.zeros(n_features), np.ones(n_features), **how)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-4), ("float64", 1e-11)])
@pytest.mark.parametrize("m", [1, 1.25, 1.5, 1.7, 2, 3])
@given(
    shape=st.tuples(st.integers(1, 700), st.integers(1, 35), st.integers(1, 20)),
    order=st.sampled_from("CF"),
    gaps=st.sampled_from([None, "skip", "partial"]),
)
def test_one_iteration_matches_numpy(dtype, tolerance, m, shape, order, gaps):
    n_rows, n_features, n_clusters = shape
    rng = np.random.default_rng(shape)
    X = np.array(rng.normal(size=(n_rows, n_features)), dtype, order=order)
    centers = rng.normal(size=(n_clusters, n_features)).astype(dtype).astype(float)
    weights = rng.random(n_rows)
    if gaps:
        X[1:][rng.random((n_rows - 1, n_features)) < 0.1] = np.nan
    kept = ~(np.isnan(X).all(axis=1) if gaps == "partial" else np.isnan(X).any(axis=1))
    rule = MeanRule(Crisp() if m == 1 else Fuzzy(m))
    how = as_is(n_features, dtype, has_gaps=bool(gaps), partial=gaps == "partial")

    (sums,) = run_jobs(Block(X, {WEIGHT: weights}), how, [Iteration(rule, centers)])

    cost = plain.squared(X[kept], centers)
    with np.errstate(invalid="ignore"):
        expected = plain.fcm_step(X[kept], centers, m, weights[kept])
    expected = np.where(np.isnan(expected), centers, expected)
    assert_allclose(rule.update(centers, sums), expected, atol=tolerance)
    assert_allclose(sums["objective"], plain.objective(cost, m, weights[kept]), rtol=tolerance)


@pytest.mark.parametrize("stored", ["?", "u1", "i2", "u2", "i8", "f2", ">f4", "f8"])
@pytest.mark.parametrize(
    "view",
    [np.s_[:], np.s_[::2], np.s_[::-1], np.s_[:, :3], np.s_[:, ::2], np.s_[:, 4:5], np.s_[:1]],
)
def test_any_dtype_and_layout_loads(stored, view):
    X = np.random.default_rng(0).integers(0, 100, (531, 7)).astype(stored)[view]
    sweep = Sweep(Block(X), as_is(X.shape[1], "float64"))
    loaded = sweep.collect(sweep.values)
    sweep.run()
    assert_array_equal(loaded.T, X)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("n_features", [1, 3, 4, 5, 8, 9, 15, 16, 17, 33, 200])
def test_rows_of_any_width_are_scaled_and_summed_by_label(dtype, n_features):
    rng = np.random.default_rng(n_features)
    X, weights = rng.normal(size=(1024, n_features)).astype(dtype), rng.random(1024)
    shift, factor = rng.normal(size=(2, n_features))
    scaled = (X - shift) * factor
    how = Preparation(np.dtype(dtype), shift, factor)
    for n_clusters in (2, 25):  # by products, and by scattering
        centers = scaled[:n_clusters]
        (sums,) = run_jobs(
            Block(X, {WEIGHT: weights}), how, [Iteration(MeanRule(Crisp()), centers)]
        )
        pull = np.eye(n_clusters)[plain.squared(scaled, centers).argmin(axis=1)].T * weights
        assert_allclose(sums["moment"], pull @ scaled, rtol=1e-5, atol=1e-3)
        assert_allclose(sums["mass"][:, 0], pull.sum(axis=1), rtol=1e-6)


@pytest.mark.skipif(VECTOR_BYTES == 32, reason="the other tests run with these vectors already")
def test_kernels_are_right_with_avx2_alone(tmp_path):
    avx2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    files = [__file__, __file__.replace("kernels/test_kernels", "models/test_minkowski")]
    arguments = [*files, "-q", "-p", "no:cacheprovider", "-k", "any_width or matches_numpy"]
    script = f"import pytest; raise SystemExit(pytest.main({arguments}))"
    assert " passed" in run_python(script, NUMBA_CACHE_DIR=str(tmp_path), **avx2)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-13)])
@pytest.mark.parametrize("exponent", [0.01, 0.5, 1, 2, 7, 1.43, 33.3, 1000])
def test_powers_match_numpy(dtype, tolerance, exponent):
    X = np.r_[0, 1, np.geomspace(1e-12, 1, 999)].astype(dtype)[:, None]
    sweep = Sweep(Block(X), as_is(1, dtype))
    result = sweep.collect(rules.raised(sweep, sweep.values, exponent))
    sweep.run()
    assert_allclose(result.T, X.astype(float) ** exponent, rtol=tolerance, atol=1e-36)
    assert_array_equal(result[0, :2], [0, 1])


def run_python(code, **environment):
    result = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


SMALL_SWEEP = """
import numpy as np
from dfuzzy.kernels import costs, rules, sums
from dfuzzy.kernels.sweep import Block, Preparation, Sweep
X = np.arange(12, dtype="f").reshape(3, 4)
sweep = Sweep(Block(X), Preparation(X.dtype, np.zeros(4), np.ones(4), has_gaps=False))
pull, _ = rules.fuzzy_pull(sweep, costs.squared_distances(sweep, X[:1]), 1.7, sweep.weights)
moment = sums.products(sweep, pull, sweep.values)
sweep.run()
assert np.allclose(moment, X.sum(axis=0))
steps = costs._squared_distances, rules._ratios, sums._add_products
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 assembly")
def test_steps_are_vectorised_and_then_cached(tmp_path):
    listing = "for step in steps: print(*step.inspect_asm().values(), '=====')"
    for assembly in run_python(SMALL_SWEEP + listing, NUMBA_CACHE_DIR=str(tmp_path)).split("=====")[
        :3
    ]:
        assert len(re.findall(r"vfmadd\d+ps.*[yz]mm", assembly)) >= 8
        assert not re.search(r"v(fmadd\d+|mul|div)s[sd]\b|\b(pow|exp2?|log2?)f?\b", assembly)
    hits = "print([sum(step.stats.cache_hits.values()) for step in steps])"
    assert run_python(SMALL_SWEEP + hits, NUMBA_CACHE_DIR=str(tmp_path)) == "[1, 1, 1]\n"


def test_kernels_run_where_no_cache_can_be_written():
    read_only = """
import tempfile
def refuse(*args, **kwargs): raise PermissionError("read-only file system")
tempfile.TemporaryFile = refuse  # how numba tries each directory
"""
    assert run_python(read_only + SMALL_SWEEP + "print(steps[0].stats.cache_path)") == "None\n"
