"""A stored model is checked before any kernel sees it."""

import json

import numpy as np
import pytest
import zarr

import dfuzzy


def damaged(model, folder, change):
    model.save(folder, overwrite=True)
    group = zarr.open_group(folder, mode="r+")
    whole = group.attrs["dfuzzy_model"]
    change(stored := json.loads(whole))
    group.attrs["dfuzzy_model"] = json.dumps(stored)
    try:
        with pytest.raises(ValueError, match=r"stored model is damaged .*; restore it"):
            dfuzzy.load(folder)
    finally:
        group.attrs["dfuzzy_model"] = whole


@pytest.mark.parametrize("name", dfuzzy.ALGORITHMS.values())
def test_every_array_that_is_cut_short_is_refused(name, iris, tmp_path):
    model = getattr(dfuzzy, name)(random_state=0)
    model.set_params(**{"n_clusters": 2} if name != "MeanShift" else {}).fit(iris)
    arrays = [x for x, value in model.fitted.attributes().items() if np.ndim(value)]
    places = [("fitted", x) for x in arrays if x not in ("history_", "fitted_with_")]
    for part, key in [*places, ("scaling", "shift"), ("scaling", "divisor")]:

        def cut(stored, part=part, key=key):
            stored[part][key]["array"] = np.array(stored[part][key]["array"])[..., :-1].tolist()

        damaged(model, tmp_path / "model.zarr", cut)


@pytest.mark.parametrize(
    "change",
    [
        lambda stored: stored["features"].update(n_features=9),
        lambda stored: stored["features"].update(names=["a"]),
        lambda stored: stored["fitted"].update(m_=1),
        lambda stored: stored["fitted"].update(noise_=-1),
        lambda stored: stored["fitted"].pop("m_"),
        lambda stored: stored["fitted"]["cluster_centers_"]["array"][0].__setitem__(0, np.nan),
        lambda stored: stored["scaling"]["divisor"]["array"].__setitem__(0, 0),
        lambda stored: stored["shapes"].update(array=[[1.0], [2.0]]),
        lambda stored: stored["parameters"].update(scale="other"),
        lambda stored: stored.clear(),
    ],
)
def test_values_that_break_a_rule_are_refused(change, iris, tmp_path):
    damaged(dfuzzy.FuzzyCMeans(2).fit(iris), tmp_path / "model.zarr", change)


def test_edited_centres_take_effect_if_they_keep_their_shape(iris):
    model = dfuzzy.KMeans(2, random_state=0).fit(iris)
    model.cluster_centers_[:] = model.cluster_centers_[::-1].copy()
    assert np.array_equal(model.predict(iris), 1 - model.labels_)
    model.cluster_centers_ = model.cluster_centers_[:, :1]
    with pytest.raises(ValueError, match=r"shape must be \(2, 4\)"):
        model.predict(iris)
