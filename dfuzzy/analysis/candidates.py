"""Fitting a grid of candidates in shared passes, well enough to rank them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dfuzzy.analysis.indices import indices
from dfuzzy.analysis.separation import separation
from dfuzzy.estimator.fitting import Fit, fit_together
from dfuzzy.fitting.problem import Effort, Problem
from dfuzzy.fitting.rule import Rule
from dfuzzy.fitting.solver import Solution
from dfuzzy.runtime.jobs import Procedure, Sums, together

_LEAST_ROWS = 4  # for each cluster; with fewer, centres sit on rows and flatter every index


class _Rough(Problem):
    """Converges on the sample, and takes one step on all the rows.

    Surplus centres would need many passes to settle, since they can turn about a round cluster
    at almost no cost; for the same reason, where they settle hardly changes an index.
    """

    _more_searches = 0

    def solve(
        self, rule: Rule, state: np.ndarray, effort: Effort, scout: bool = False
    ) -> Procedure[Solution]:
        if effort.accelerate and not self.is_small:
            effort = replace(effort, max_iter=1)
        return super().solve(rule, state, effort, scout)


def compare(
    candidates: Sequence[Any], X: Any, sample_weight: Any, aligned: Mapping[str, Any]
) -> pd.DataFrame:
    """Fit the candidates, which this changes, and give a line for each that the data allows."""
    kept: list[Fit] = []

    def review(fits: list[Fit]) -> Procedure[list[Fit]]:
        kept.extend((yield from _prepare(fits)))
        return kept

    sums = fit_together(
        candidates, X, sample_weight, aligned, summarize=True, problem_type=_Rough, review=review
    )
    table = pd.DataFrame([_line(*fit, found) for fit, found in zip(kept, sums, strict=True)])
    keys = [key for key in ("m", "n_clusters") if key in table]
    return table.drop_duplicates(keys).sort_values(keys, ignore_index=True)


def _prepare(fits: list[Fit]) -> Procedure[list[Fit]]:
    """Drop the candidates that cannot start, and give the rest one m."""
    fewest = min(problem.n_clusters for _, problem in fits)
    fuzzifiers = yield from together([_fuzzifier(*fit, fewest) for fit in fits])
    safe = {fit: m for fit, m in zip(fits, fuzzifiers, strict=True) if m is not None}
    automatic = {model: m for (model, _), m in safe.items() if _is_automatic(model)}
    for model in automatic:
        model.set_params(m=min(automatic.values()))
    return list(safe)


def _is_automatic(model: Any) -> bool:
    return getattr(model, "m", None) == "auto"


def _fuzzifier(model: Any, problem: Problem, fewest: int) -> Procedure[float | None]:
    """The m that "auto" would choose for this candidate; None if it lacks distinct rows."""
    try:
        seeds = yield from problem.seeds(model.init if _is_automatic(model) else "random")
    except ValueError:
        if problem.n_clusters == fewest:
            raise
        return None
    return float(model._fuzzifier(problem, seeds[0])[0]) if _is_automatic(model) else 1.0


def _line(model: Any, problem: Problem, sums: Sums) -> dict[str, Any]:
    # Only the winner needs to converge, and its own fit warns if it does not.
    model.converged_ = True
    notes = model._doubts(problem)
    if model.n_samples_ < _LEAST_ROWS * model.n_clusters:
        notes.append(f"too few rows: under {_LEAST_ROWS} for each cluster")
    apart = separation(problem.sample, model._state()[:, : len(problem.mean)])
    if apart.n_groups == 1:
        notes.append("one group: the other clusters are stray rows")
    return {
        "n_clusters": model.n_clusters,
        **({"m": model.m_} if hasattr(model, "m_") else {}),
        **indices(model, sums),
        "separation": apart.least,
        "objective": model.objective_,
        "notes": "; ".join(notes),
    }
