"""Fitting a grid of candidates in shared passes, well enough to rank them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from dfuzzy.analysis.indices import indices
from dfuzzy.analysis.separation import separation
from dfuzzy.estimator.base import task_for
from dfuzzy.estimator.prototype import PrototypeModel
from dfuzzy.fitting.diagnostics import Partition
from dfuzzy.fitting.fitted import Fitted
from dfuzzy.fitting.fuzzifier import choose_m
from dfuzzy.fitting.pipeline import descend
from dfuzzy.fitting.policy import FEW_ROWS
from dfuzzy.fitting.rows import surveyed
from dfuzzy.fitting.samples import Overview
from dfuzzy.fitting.starts import Setup, seed
from dfuzzy.runtime.jobs import Procedure, Sums

# Diagnostics that rule a candidate out. The others are of the data, and hold for all alike.
_FAILURES = ("collapse", "covariance")


def compare(
    candidates: Sequence[PrototypeModel], X: Any, sample_weight: Any, aligned: Mapping[str, Any]
) -> tuple[pd.DataFrame, Overview]:
    """A line for each candidate that the data allows, and the overview of the largest."""
    fewest = min(model.n_clusters for model in candidates)
    with surveyed(task_for(candidates, X, sample_weight, aligned)) as rows:
        pairs = zip(candidates, rows.overviews, strict=True)
        seeded = rows.drive([_seed(model, overview, fewest) for model, overview in pairs])
        setups = {model: x for model, x in zip(candidates, seeded, strict=True) if x}
        setups = _with_one_m(setups)
        solutions = rows.drive([descend(x, model.formulate) for model, x in setups.items()])
        assessed = rows.assess(solutions, summarize=True)
    lines = zip(setups.items(), assessed, strict=True)
    table = pd.DataFrame([_line(model, x.overview, *found) for (model, x), found in lines])
    keys = [key for key in ("m", "n_clusters") if key in table]
    return table.drop_duplicates(keys).sort_values(keys, ignore_index=True), [*setups.values()][
        -1
    ].overview


def _seed(model: PrototypeModel, overview: Overview, fewest: int) -> Procedure[Setup | None]:
    """None if the data has too few distinct rows for this candidate."""
    try:
        return (yield from seed(overview, replace(model.settings(), is_trial=True)))
    except ValueError:
        if model.n_clusters == fewest:
            raise
        return None


def _with_one_m(setups: dict[PrototypeModel, Setup]) -> dict[PrototypeModel, Setup]:
    """Indices compare only at one m, so "auto" is the highest that is safe for all."""
    own = {model: choose_m(setup, model.formulate).m for model, setup in setups.items()}
    automatic = [model for model, setup in setups.items() if setup.settings.m == "auto"]
    own |= dict.fromkeys(automatic, min((own[model] for model in automatic), default=1.0))
    return {model: replace(setup, m=own[model]) for model, setup in setups.items()}


def _line(model: PrototypeModel, overview: Overview, fitted: Fitted, sums: Sums) -> dict[str, Any]:
    notes = [text for cause, text in model.diagnose(overview, fitted) if cause in _FAILURES]
    # With fewer, centres sit on rows and flatter every index.
    if fitted.n_samples < FEW_ROWS // 2 * fitted.n_clusters:
        notes.append(f"too few rows: under {FEW_ROWS // 2} for each cluster")
    apart = separation(Partition(overview, fitted, overview.sample))
    if apart.n_groups == 1 < fitted.n_clusters:
        notes.append("one group: the other clusters are a few distant rows")
    bic = getattr(model, "criterion", None)
    return {
        "n_clusters": fitted.n_clusters,
        **({"m": fitted.rule.membership.m} if hasattr(model, "m") else {}),
        **({"bic": bic(fitted, fitted.objective, overview.weight)} if bic else {}),
        **(indices(fitted, sums) if fitted.n_clusters > 1 else {}),
        "separation": apart.least,
        "objective": fitted.objective,
        "notes": "; ".join(notes),
    }
