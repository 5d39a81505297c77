"""The leaps, on a quadratic objective whose fixed point is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfuzzy.fitting.steppers import Anderson, Corrected, Forecast, Point, Stepper


def quadratic(seed, slowest=0.98, error=0.0):
    """An iteration that shrinks its distance by at least `slowest`; `error` makes it a sample's."""
    rng = np.random.default_rng(seed)
    axes, target = np.linalg.qr(rng.normal(size=(6, 6)))[0], rng.normal(size=(2, 3))
    curvature = axes * np.geomspace(1 - slowest, 1, 6) * (1 + error * rng.normal(size=6)) @ axes.T
    end = target + error * rng.normal(size=(2, 3))

    def evaluate(state):
        slope = curvature @ (state - end).ravel()
        mapped = state - slope.reshape(state.shape)
        return Point(state, slope @ (state - end).ravel(), mapped, np.ones((2, 1)))

    return evaluate, target


def steps_needed(stepper, evaluate, target, tol=1e-6):
    """As the solver takes them. The estimate of the distance must not stop them early."""
    point = evaluate(np.zeros_like(target))
    for count in range(1, 2000):
        candidate, distance = stepper.propose(point)
        if distance <= tol:
            assert np.abs(candidate - target).max() <= 3 * tol
            return count
        if (trial := evaluate(candidate)).objective <= point.objective:
            point = trial
        else:
            stepper.reject(trial)
    raise AssertionError("it did not converge")


@given(seed=st.integers(0, 999))
def test_anderson_needs_a_tenth_of_the_plain_steps(seed):
    problem = quadratic(seed)
    assert 10 * steps_needed(Anderson(), *problem) <= steps_needed(Stepper(), *problem)


@given(seed=st.integers(0, 999))
def test_a_corrected_sample_ends_where_all_the_rows_do(seed):
    sample, _ = quadratic(seed, error=0.02)
    assert steps_needed(Corrected(sample, 1e-6), *quadratic(seed)) <= 7


def test_anderson_lengthens_its_steps_away_from_a_saddle():
    stepper, state, lengths = Anderson(), np.array([[1e-3]]), []
    for _ in range(5):
        candidate, _ = stepper.propose(
            Point(state, -(state.item() ** 2), 1.01 * state, np.ones((1, 1)))
        )
        lengths.append((candidate - state).item() / (0.01 * state.item()))
        state = candidate
    assert lengths == pytest.approx([1, 2, 4, 8, 16])


@pytest.mark.parametrize("labels_change", [False, True])
def test_the_forecast_stops_only_if_no_label_would_change(labels_change):
    def on_sample(state):
        return Point(state, 1.0, labels_change * state + 1, np.ones((1, 1)))

    point = Point(np.zeros((1, 1)), 1.0, np.ones((1, 1)), np.ones((1, 1)))
    assert (Forecast(on_sample).propose(point)[1] > 0) == labels_change
