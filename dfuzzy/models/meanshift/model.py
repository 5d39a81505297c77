"""Mean shift (Fukunaga and Hostetler 1975; Comaniciu and Meer 2002)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dfuzzy.estimator import checks
from dfuzzy.estimator.base import Model
from dfuzzy.fitting.problem import Problem
from dfuzzy.fitting.rehearsal import Rehearsal
from dfuzzy.fitting.rule import Rule
from dfuzzy.fitting.sampling import FarDraw
from dfuzzy.fitting.seeding import squared_gaps
from dfuzzy.fitting.solver import Solution
from dfuzzy.models.kmeans import CrispRule
from dfuzzy.models.meanshift.bandwidth import estimate_bandwidth
from dfuzzy.models.meanshift.cells import grid_summaries
from dfuzzy.models.meanshift.climbing import WINDOWS, Ascent, Climber, Peaks
from dfuzzy.models.meanshift.exploring import Explorer
from dfuzzy.runtime.jobs import Procedure, together

_UNVISITED_ROWS = 8192  # that one pass brings back
_SCOUTING_PASSES = 3
_CRISP_SEEDS = 16


@dataclass(frozen=True)
class _Modes(Solution):
    bandwidth: float
    weights: np.ndarray
    min_weight: float
    unvisited: float


@dataclass(kw_only=True, repr=False, eq=False)
class MeanShift(Model):
    """Mean shift: the clusters are the modes of the data's density, however many there are.

    A row's label is its nearest mode, and its memberships are those of fuzzy c-means at m = 2.

    Parameters
    ----------
    bandwidth : float, default=None
        The flat kernel's radius or the Gaussian one's deviation, in scaled units. None estimates
        one from a sample; `bandwidth_` is the value used.
    kernel : "flat" or "gaussian", default="flat"
    min_weight : float, default=None
        The least weight (without weights, rows) under the kernel at a mode for it to be a
        cluster. None is 1 / 20,000 of the data, but at least 10 rows (2% of data under 500 rows).
    tol : float, default=1e-3
        A climb ends on a step shorter than this many bandwidths.
    max_iter : int, default=300
        The most steps of a climb.

    Attributes
    ----------
    mode_weights_ : the weight under the kernel at each mode
    unvisited_weight_ : the weight of the rows that no climb came within the bandwidth of

    docs/reference.md has the parameters, attributes and methods that all models share.
    """

    bandwidth: float | None = None
    kernel: str = "flat"
    min_weight: float | None = None
    tol: float = 1e-3

    _per_cluster = (*Model._per_cluster, "mode_weights_")

    def _solve(self, problem: Problem) -> Procedure[Solution]:
        bandwidth = self.bandwidth or estimate_bandwidth(
            problem.sample, self.kernel, problem.seed + 3, problem.scale
        )
        least = self.min_weight
        if least is None:
            n_rows = max(problem.n_rows, problem.weight)  # weights may be counts of rows
            least = max(min(10 / n_rows, 0.02), 5e-5) * problem.weight
        climber = Climber(self.kernel, float(bandwidth), self.tol, self.max_iter)
        explorer = Explorer(climber, self.n_features_in_, least)
        cells = (
            []
            if problem.is_small
            else (yield from grid_summaries(problem.sample, bandwidth, problem.n_rows))
        )
        small, large = cells or (problem.core, problem.sample)
        if not cells:
            # In many dimensions a row may have no neighbour within a bandwidth that suits a centre.
            seeds = problem.seeder.plus_plus(problem.rng(0))
            if len(seeds) == _CRISP_SEEDS:
                explorer.climb(small, problem.seeder.lloyd(seeds)[0])
        explorer.explore(small, thorough=small.sample.is_complete)
        if large is not small:
            explorer.resettle(large)
        if not small.sample.is_complete:
            explorer.explore(large)

        ascents, unvisited = yield from _finish(explorer, problem, small, large)
        ends = sum((ascent.ends for ascent in ascents), Peaks.none(self.n_features_in_))
        modes = ends.heavier_than(least).apart(bandwidth)
        history = [-density for ascent in ascents[:1] for density in ascent.history]
        converged = all(ascent.converged for ascent in ascents)
        found = bandwidth, modes.weight, least, unvisited
        return _Modes(self._rule(), modes.points, history, converged, *found)

    def _adopt(self, solution: Solution, problem: Problem) -> None:
        super()._adopt(solution, problem)
        assert isinstance(solution, _Modes)
        self.bandwidth_, self.min_weight_ = float(solution.bandwidth), float(solution.min_weight)
        self.mode_weights_, self.unvisited_weight_ = solution.weights, solution.unvisited

    def _rule(self) -> Rule:
        return CrispRule(m=2.0)

    def _doubts(self, problem: Problem) -> list[str]:
        doubts = super()._doubts(problem)
        if self.mode_weights_.max() < self.min_weight_:
            doubts.append(
                f"no mode has the weight min_weight={self.min_weight_:.3g} within the bandwidth "
                f"{self.bandwidth_:.3g}, so only the heaviest is kept; raise the bandwidth"
            )
        return doubts

    def _expected_clusters(self) -> int:
        return _CRISP_SEEDS

    def _takes_gaps(self) -> bool:
        return False

    def _check_parameters(self) -> None:
        super()._check_parameters()
        checks.above("bandwidth", self.bandwidth, 0, or_be=[None])
        checks.one_of("kernel", self.kernel, list(WINDOWS))
        if self.min_weight is not None:
            checks.at_least("min_weight", self.min_weight, 0)


def _finish(
    explorer: Explorer, problem: Problem, small: Rehearsal, large: Rehearsal
) -> Procedure[tuple[list[Ascent], float]]:
    """Finish the climbs on all the rows, while the same passes look for rows not yet visited."""
    climber = replace(explorer.climber, longest_leap=0.15)
    first, least = explorer.candidates(), explorer.least_weight
    # A peak of the summary that slides far was no mode: the summary can say where it leads.
    main = replace(climber, leash=0.4).climb(first.points, first[:0], least)
    both: list[Procedure[Any]] = [
        main,
        _scout(explorer, problem, small if small.sample.is_complete else large),
    ]
    ascent, unvisited = yield from together(both)
    if len(ascent.strays):
        explorer.climb(large, ascent.strays)
    later = explorer.candidates().points
    is_new = squared_gaps(later, first.points).min(axis=1) > (climber.bandwidth / 4) ** 2
    if not len(ascent.ends):
        is_new[:] = True
    if not is_new.any():
        return [ascent], unvisited
    return [ascent, (yield from climber.climb(later[is_new], ascent.path, least))], unvisited


def _scout(explorer: Explorer, problem: Problem, summary: Rehearsal) -> Procedure[float]:
    """Explore from unvisited rows that the summary lacks, and give the weight still unvisited."""
    limit = explorer.climber.bandwidth**2
    if summary.sample.is_complete:
        return float(summary.weights @ (summary.nearest(explorer.path)[1] > limit))
    for left in reversed(range(_SCOUTING_PASSES)):
        path, n_peaks = explorer.path, len(explorer.candidates())
        draw = FarDraw(_UNVISITED_ROWS, problem.seed + 4 + left, centers=path, limit=limit)
        (drawn,) = yield [draw]
        far = Rehearsal(draw.sample(drawn), problem.sample.preparation, None)
        if not left or not len(far.sample):
            break
        explorer.explore(summary.with_far_rows(far, path, limit))
        if len(explorer.candidates()) == n_peaks:
            far = far.subset(far.nearest(explorer.path)[1] > limit)
            break
    return float(far.weights.sum())
