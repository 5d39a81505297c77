import dask.array as da
import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_sample_image, load_wine, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from dfuzzy import DataWarning, MeanShift
from dfuzzy.kernels.sweep import WEIGHT, Block
from dfuzzy.models.meanshift.climbing import Climber, Peaks
from dfuzzy.runtime.jobs import drive, run_jobs
from tests import plain
from tests.kernels.test_kernels import as_is

both_kernels = pytest.mark.parametrize("kernel", ["flat", "gaussian"])

# What scikit-learn 1.9 finds, slowly, in china.jpg at bandwidth 30 with bin seeding.
CHINA_MODES = [
    [233.0, 240.2, 249.4],
    [206.5, 221.5, 238.8],
    [20.1, 18.1, 11.6],
    [158.5, 170.7, 171.1],
    [198.3, 141.3, 105.8],
]


def window(X, points, bandwidth, kernel, weights=1):
    """The plain mean shift step's end from each point, the density there, and the weight."""
    e, weights = plain.squared(X, points) / bandwidth**2, np.reshape(weights, (-1, 1))
    pulls = weights * (e <= 1 if kernel == "flat" else np.exp(-e / 2))
    density = weights * np.maximum(1 - e, 0) if kernel == "flat" else pulls
    return plain.means(X, pulls), density.sum(axis=0), pulls.sum(axis=0)


@both_kernels
def test_steps_match_numpy_and_climbs_never_descend(kernel):
    X, _ = plain.mixture(777, 3, 4, 0.5)
    weights, climber = 1.0 + np.arange(777) % 3, Climber(kernel, 0.7, 1e-6, 300)

    def run(jobs):
        return run_jobs(Block(X, {WEIGHT: weights}), as_is(3, "float64"), jobs)

    peaks, steps = drive(climber.survey(X[:9]), run)
    for ours, expected in zip(
        (X[:9] + steps, peaks.density, peaks.weight),
        window(X, X[:9], 0.7, kernel, weights),
        strict=True,
    ):
        assert_allclose(ours, expected)
    for start in X[:9, None]:
        history = drive(climber.climb(start, Peaks.none(3)), run).heights[:, 0]
        assert (np.diff(history) >= -1e-6 * history[1:]).all()


def assert_same_modes(ours, theirs, bandwidth):
    assert len(ours) == len(theirs)
    assert plain.worst_miss(ours, theirs) < bandwidth / 10


@pytest.mark.parametrize(("n_features", "bandwidth"), [(2, 2), (5, 3.5), (10, 5)])
def test_finds_scikit_learns_modes_on_blobs(n_features, bandwidth):
    X, _ = make_blobs(3000, n_features, centers=6, center_box=(-20, 20), random_state=1)
    theirs = sklearn.cluster.MeanShift(bandwidth=bandwidth, seeds=X[:150]).fit(X)
    assert_same_modes(
        MeanShift(bandwidth=bandwidth).fit(X).cluster_centers_, theirs.cluster_centers_, bandwidth
    )


def test_finds_scikit_learns_modes_on_a_photograph():
    pixels = load_sample_image("china.jpg").reshape(-1, 3)
    model = MeanShift(bandwidth=30, random_state=0).fit(pixels)
    assert_same_modes(model.cluster_centers_, CHINA_MODES, 30)
    assert model.n_passes_ <= 20
    assert_array_equal(model.predict(pixels), model.labels_)


@both_kernels
def test_modes_are_modes_of_all_the_rows(kernel):
    X, _ = plain.mixture(300_000, 2, 6, 0.25, seed=2)
    weights = np.random.default_rng(0).random(len(X))
    bandwidth = 0.3 if kernel == "flat" else 0.15
    model = MeanShift(bandwidth=bandwidth, kernel=kernel, random_state=0).fit(X, None, weights)
    ends, _, mass = window(X, model.cluster_centers_, bandwidth, kernel, weights)
    assert np.linalg.norm(ends - model.cluster_centers_, axis=1).max() <= 1e-3 * bandwidth
    assert_allclose(model.mode_weights_, mass, rtol=2e-3)
    assert model.n_passes_ <= 20


def test_a_small_distant_group_is_found_among_strays(client):
    rng = np.random.default_rng(0)
    truth = np.array([[0, 0, 0], [8, 0, 0], [40, 40, 40]])
    rows = rng.normal(truth.repeat([500_000, 500_000, 150], axis=0))
    X = np.r_[rows, rng.uniform(-100, 100, (10_000, 3))]
    model = MeanShift(bandwidth=2.5, random_state=0).fit(X)
    assert_allclose(model.cluster_centers_, truth, atol=0.4)
    assert model.n_passes_ <= 20
    assert 0 < model.unvisited_weight_ < 0.12 * len(X)
    lazy = MeanShift(bandwidth=2.5, random_state=0).fit(da.from_array(X, (300_001, 2)))
    assert_allclose(lazy.cluster_centers_, model.cluster_centers_, atol=1e-6)
    assert len(MeanShift(bandwidth=2.5, min_weight=1000).fit(X).cluster_centers_) == 2


def test_every_row_of_small_data_is_visited():
    X, _ = make_blobs(500, centers=4, random_state=0)
    assert MeanShift(bandwidth=1.5).fit(X).unvisited_weight_ == 0


@both_kernels
@pytest.mark.parametrize(
    ("n_rows", "n_features", "n_blobs"),
    [(300, 2, 3), (50_000, 2, 1), (5000, 8, 12), (5000, 300, 5)],
)
def test_the_default_bandwidth_finds_the_blobs(kernel, n_rows, n_features, n_blobs):
    X, _, truth = make_blobs(
        n_rows, n_features, centers=n_blobs, random_state=42, return_centers=True
    )
    centers = MeanShift(kernel=kernel, random_state=0).fit(X).cluster_centers_
    assert len(centers) == n_blobs
    assert plain.finds_all(centers, truth)


def test_duplicates_give_a_usable_bandwidth():
    model = MeanShift().fit(np.repeat([[0.0], [10]], [900, 100], axis=0))
    assert_array_equal(model.cluster_centers_, [[0], [10]])
    assert MeanShift().fit(np.ones((50, 2))).bandwidth_ > 0


def test_a_huge_bandwidth_gives_the_mean(iris):
    assert_allclose(MeanShift(bandwidth=1e3).fit(iris).cluster_centers_, [iris.mean(axis=0)])


def test_a_tiny_bandwidth_is_said_and_bounded():
    X, _ = plain.mixture(100_000, 5, 3, 1)
    with pytest.warns(ConvergenceWarning, match="raise the bandwidth"):
        model = MeanShift(bandwidth=1e-4).fit(X)
    assert len(model.cluster_centers_) == 1
    assert model.n_passes_ <= 8


def test_memberships_agree_with_labels(iris):
    model = MeanShift(bandwidth=0.85).fit(iris)
    shares = model.predict_proba(iris)
    assert_allclose(shares, plain.memberships(plain.squared(iris, model.cluster_centers_), 2))
    assert_array_equal(shares.argmax(axis=1), model.labels_)


@pytest.mark.parametrize(("n_features", "n_blobs"), [(3, 100), (30, 80), (10, 200)])
def test_the_default_bandwidth_parts_many_blobs(n_features, n_blobs):
    X, _ = make_blobs(20_000, n_features, centers=n_blobs, center_box=(-100, 100), random_state=1)
    for seed in range(4):
        assert len(MeanShift(random_state=seed).fit(X).cluster_centers_) == n_blobs


def test_weights_count_as_rows_towards_the_least_weight():
    model = MeanShift(bandwidth=5).fit([[0], [1], [2], [50]], sample_weight=[4000] * 3 + [200])
    assert_allclose(model.cluster_centers_, [[1], [50]])


@pytest.mark.parametrize(("load", "most"), [(load_wine, 4), (load_breast_cancer, 3)])
def test_the_default_parts_standardised_tables(load, most):
    X, truth = load(return_X_y=True)
    model = MeanShift(scale="standard", random_state=0).fit(X)
    assert 2 <= len(model.cluster_centers_) <= most
    assert adjusted_rand_score(truth, model.labels_) > 0.4


def test_the_default_is_steady_where_groups_touch(real_data):
    X = np.loadtxt(real_data / "sipu/s2.data.gz")
    assert {len(MeanShift(random_state=seed).fit(X).cluster_centers_) for seed in range(6)} == {15}


def test_one_cluster_comes_with_a_word():
    with pytest.warns(DataWarning, match="one mode at the bandwidth"):
        MeanShift(random_state=0).fit(np.random.default_rng(0).normal(size=(2000, 3)))
