import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from dfuzzy.fitting.noise import radii
from dfuzzy.fitting.seeding import Seeder, is_distinct
from tests import plain

GRID = np.mgrid[:4, :4].reshape(2, -1).T * 10.0
ROWS = np.random.default_rng(0).normal(GRID.repeat(60, axis=0))


@given(seed=st.integers(0, 999), by_distance=st.booleans())
def test_seeds_are_distinct_rows_of_positive_weight(seed, by_distance):
    points = np.arange(12.0).repeat(3)[:, None]
    seeder, rng = Seeder(points, 1.0 * (points[:, 0] < 5), 8), np.random.default_rng(seed)
    assert sorted(seeder.plus_plus(rng, by_distance)[:, 0]) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("noise", [None, 2.0])
def test_lloyd_reports_the_cost_of_its_centres(noise):
    weights = 1.0 + np.arange(len(ROWS)) % 3
    centers, cost = Seeder(ROWS, weights, 16, noise).lloyd(GRID + 0.5)
    lowest = np.minimum(plain.squared(ROWS, centers).min(axis=1), (noise or np.inf) ** 2)
    assert cost == pytest.approx(weights @ lowest, rel=1e-3)
    assert plain.worst_miss(centers, GRID) < 0.6


@pytest.mark.parametrize("noise", [None, 5.0])
@given(seed=st.integers(0, 999))
def test_swaps_mend_a_start_that_lloyd_cannot(noise, seed):
    seeder, start = Seeder(ROWS, np.ones(len(ROWS)), 16, noise), ROWS[:16]  # all in one group
    assert not plain.finds_all(seeder.lloyd(start)[0], GRID)
    assert plain.finds_all(seeder.search(start, np.random.default_rng(seed))[0][0], GRID)


def test_with_noise_a_centre_leaves_an_outlier():
    points, start = np.r_[ROWS, [[1e4, 0]]], np.r_[GRID[:-1], [[1e4, 0]]]
    for noise, finds in ((None, False), (5.0, True)):
        found = Seeder(points, np.ones(len(points)), 16, noise).search(
            start, np.random.default_rng(0)
        )
        assert plain.finds_all(found[0][0], GRID) == finds


def test_renumbered_centres_are_no_rival():
    assert not is_distinct(GRID[::-1] + 0.1, [GRID], radius=2)
    assert is_distinct(np.r_[GRID[:-1], [[0, 1]]], [GRID], radius=2)


@given(seed=st.integers(0, 999))
def test_radii_are_weighted_upper_quartiles(seed):
    rng = np.random.default_rng(seed)
    labels, cost, weights = rng.choice([0, 1, 3], 50), rng.random(50), rng.random(50)
    quartiles = [
        np.quantile(cost[labels == k], 0.75, weights=weights[labels == k], method="inverted_cdf")
        for k in (0, 1, 3)
    ]
    assert_allclose(radii(labels, cost, weights, 4) ** 2, np.insert(quartiles, 2, 0))
