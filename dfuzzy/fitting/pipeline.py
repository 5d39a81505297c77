"""A fit, from top to bottom. Each stage takes values and returns values."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from dfuzzy.fitting.fitted import Diagnostic, Fitted
from dfuzzy.fitting.fuzzifier import choose_m
from dfuzzy.fitting.ordering import standard_order
from dfuzzy.fitting.rows import Output, Task, surveyed
from dfuzzy.fitting.samples import Overview
from dfuzzy.fitting.search import Formulation, solve_model
from dfuzzy.fitting.solver import Solution
from dfuzzy.fitting.starts import Settings, Setup, seed, take_given_start
from dfuzzy.runtime.jobs import Procedure


class Algorithm(Protocol):
    """What a fit asks of a model."""

    def solve(self, overview: Overview) -> Procedure[Solution]:
        """Find the clusters, by yielding the jobs of each pass."""

    def diagnose(self, overview: Overview, fitted: Fitted) -> list[Diagnostic]:
        """Why the fit may be of no use."""


def fit(
    task: Task, algorithms: Sequence[Algorithm], output: Output | None = None
) -> list[tuple[Fitted, np.ndarray | None]]:
    """Survey, solve, assess and diagnose. Rows that are in memory get their labels too."""
    with surveyed(task) as rows:
        pairs = list(zip(algorithms, rows.overviews, strict=True))
        solutions = rows.drive([algorithm.solve(overview) for algorithm, overview in pairs])
        assessed = rows.assess(solutions, output=output)
    return [
        (replace(fitted, diagnostics=(*algorithm.diagnose(overview, fitted),)), more.get("labels"))
        for (algorithm, overview), (fitted, more) in zip(pairs, assessed, strict=True)
    ]


def solve_prototypes(
    overview: Overview, settings: Settings, formulate: Formulation
) -> Procedure[Solution]:
    """How a given number of prototypes is solved for: seed, choose m, and descend."""
    setup = yield from seed(overview, settings)
    setup = choose_m(setup, formulate)
    return (yield from descend(setup, formulate))


def descend(setup: Setup, formulate: Formulation) -> Procedure[Solution]:
    """Take any given start, race the starts, solve, and number the clusters."""
    setup = yield from take_given_start(setup)
    solution = yield from solve_model(setup, formulate)
    if setup.settings.is_given or setup.settings.keeps_order:
        return solution
    return solution.reordered(standard_order(solution.state[:, : setup.overview.n_features]))
