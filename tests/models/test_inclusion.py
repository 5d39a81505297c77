import dask.array as da
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from dfuzzy import FuzzyCMeans, InclusionCMeans, inclusion
from tests import plain
from tests import plain_family as family

X, TRUTH = plain.mixture(600, 3, 3, 0.3, seed=3)
SD = np.random.default_rng(0).uniform(0.02, 0.3, X.shape)


@pytest.mark.parametrize("omega", [0.001, 0.05])
def test_matches_numpy(omega):
    sd, weights = SD * (SD > 0.04), 1 + np.arange(600) % 3
    model = plain.textbook(InclusionCMeans(m=1.7, inclusion_weight=omega), TRUTH, 3)
    model.fit(X, sample_weight=weights, spread=sd)
    state = TRUTH, np.tile(np.average(sd, axis=0, weights=weights), (3, 1))
    for _ in range(3):
        state = family.inclusion_step(X, sd, *state, omega, 1.7, weights)
    cost = family.inclusion_cost(X, sd, *state, omega)
    assert_allclose([model.cluster_centers_, model.cluster_spreads_], state)
    assert_allclose(model.objective_, plain.objective(cost, 1.7, weights))
    assert_allclose(model.predict_proba(X, spread=sd), plain.memberships(cost, 1.7))


def test_falls_to_a_minimum():
    history = plain.textbook(InclusionCMeans(m=2), X[:3], 30).fit(X, spread=SD).history_
    assert (np.diff(history) <= 1e-10 * history[1:]).all()
    model = InclusionCMeans(3, random_state=0).fit(X, spread=SD)
    assert model.inclusion_weight_ == pytest.approx((SD**2).mean())
    plain.assert_nothing_lower(
        lambda state: plain.objective(family.inclusion_cost(X, SD, *state, (SD**2).mean()), 2),
        np.array([model.cluster_centers_, model.cluster_spreads_]),
        1e-5,
    )


def test_includes_more_than_fcm_on_means_and_spreads():
    def mean_inclusion(model):
        own = model.cluster_centers_[model.labels_], model.cluster_spreads_[model.labels_]
        return inclusion.capped_inclusion(X, SD, *own).mean()

    unrewarded = InclusionCMeans(3, m=2, inclusion_weight=0).fit(X, spread=SD)
    fcm = FuzzyCMeans(3, m=2).fit(np.c_[X, SD]).cluster_centers_
    assert_allclose(np.c_[unrewarded.cluster_centers_, unrewarded.cluster_spreads_], fcm, atol=1e-3)
    assert mean_inclusion(InclusionCMeans(3).fit(X, spread=SD)) > mean_inclusion(unrewarded) + 0.1


def test_every_form_of_spread_gives_the_same_fit(client, tmp_path):
    def fit(data, spread, **parameters):
        model = InclusionCMeans(3, scale="standard", random_state=0, **parameters)
        model.fit(data, spread=spread)
        assert_array_equal(model.predict(data, spread=spread), model.labels_)
        return np.array([model.cluster_centers_, model.cluster_spreads_])

    means, spreads = (xr.DataArray(x, {"band": list("abc")}, ("row", "band")) for x in (X, SD))
    both = means.to_dataset("band").assign(
        p=spreads[:, 0].variable, q=spreads[:, 1].variable, r=spreads[:, 2].variable
    )
    expected = fit(X, SD)
    assert_allclose(fit(X * 100, SD * 100), expected * 100, rtol=1e-3)
    for data, spread in [
        (da.from_array(X, (77, 1)), SD),
        (X, da.from_array(SD, 100)),
        (means, SD),
        (means.chunk(row=100), spreads.T[::-1]),
        (means.to_dataset("band"), spreads[:, ::-1].to_dataset("band")),
        (both, ["p", "q", "r"]),
    ]:
        assert_allclose(fit(data, spread), expected)
    assert_allclose(fit(da.from_array(X), [0.1, 0.2, 0.3]), fit(X, 0 * X + [0.1, 0.2, 0.3]))
    assert_allclose(fit(X, 0.1), fit(X, 0 * X + 0.1))


def test_bad_spreads():
    with pytest.raises(ValueError, match="spread must not be negative"):
        InclusionCMeans(3).fit(X, spread=SD - 0.03)
    with pytest.raises(ValueError, match=r"spread must match X's \(600,\) samples of 3"):
        InclusionCMeans(3).fit(X, spread=SD[:, :2])


def test_the_indices():
    sets = [0, 4.5, 6, 9, 5, 7], [1, 1, 1, 1, 0, 0], 0, 2
    assert_allclose(inclusion.linear_inclusion(*sets), [1, 0.75, 0.5, 0, 1, 0])
    assert_allclose(inclusion.quadratic_inclusion(*sets), [2.25, 1.6875, 1.25, 0, np.nan, np.nan])
    assert_allclose(inclusion.capped_inclusion(*sets), [1, 1, 1, 0, 1, 0])
    assert inclusion.linear_inclusion(0, 2, 0, 1) == 0.75
