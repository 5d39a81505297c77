"""Mean shift (Fukunaga and Hostetler 1975; Comaniciu and Meer 2002)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dfuzzy.estimator import checks
from dfuzzy.estimator.base import Model
from dfuzzy.fitting import diagnostics
from dfuzzy.fitting.fitted import Diagnostic, Fitted
from dfuzzy.fitting.memberships import Fuzzy
from dfuzzy.fitting.ordering import standard_order
from dfuzzy.fitting.rule import MeanRule, Rule
from dfuzzy.fitting.samples import Overview, ScaledSample
from dfuzzy.fitting.sampling import FarDraw
from dfuzzy.fitting.scaling import Scaling
from dfuzzy.fitting.seeding import Seeder, squared_gaps
from dfuzzy.fitting.solver import Solution
from dfuzzy.kernels import rules
from dfuzzy.kernels.sweep import Sweep
from dfuzzy.models.meanshift.bandwidth import estimate_bandwidth, least_weight
from dfuzzy.models.meanshift.cells import grid_summaries
from dfuzzy.models.meanshift.climbing import WINDOWS, Ascent, Climber, Peaks
from dfuzzy.models.meanshift.exploring import Explorer
from dfuzzy.runtime.jobs import Procedure, together

_UNVISITED_ROWS = 8192  # that one pass brings back
_SCOUTING_PASSES = 3
_CRISP_SEEDS = 16
_FOUND = "bandwidth", "mode_weights", "min_weight", "unvisited_weight"


class _Softened(Fuzzy):
    """Memberships that are only for show, and so no part of the model."""

    def attributes(self) -> dict[str, Any]:
        return {}


@dataclass(frozen=True, kw_only=True)
class ModeRule(MeanRule):
    """The objective is minus the sum of the densities at the modes."""

    membership: Fuzzy = _Softened(2.0)  # noqa: RUF009
    kernel: str
    bandwidth: float
    mode_weights: np.ndarray
    min_weight: float
    unvisited_weight: float

    def objective(self, sweep: Sweep, state: np.ndarray, cost: np.ndarray) -> np.ndarray:
        depths, negative = np.zeros(len(state)), rules.times(sweep, sweep.weights, -1)
        sweep.add(WINDOWS[self.kernel], cost, negative, self.bandwidth**2, depths)
        return depths

    def attributes(self, state: np.ndarray, scaling: Scaling) -> dict[str, Any]:
        return {f"{name}_": getattr(self, name) for name in _FOUND}

    def check(self, n_clusters: int, n_features: int) -> None:
        checks.above("bandwidth_", self.bandwidth, 0)
        checks.positive("mode_weights_", self.mode_weights, (n_clusters,), or_zero=True)

    def reordered(self, order: np.ndarray) -> Self:
        return replace(self, mode_weights=self.mode_weights[order])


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

    def solve(self, overview: Overview) -> Procedure[Solution]:
        bandwidth = self.bandwidth or estimate_bandwidth(
            overview.sample, self.kernel, overview.seed + 3, overview.scale
        )
        least = self.min_weight
        if least is None:
            n_rows = max(overview.n_rows, overview.weight)  # weights may be counts of rows
            least = least_weight(overview.weight, n_rows)
        climber = Climber(self.kernel, float(bandwidth), self.tol, self.max_iter)
        explorer = Explorer(climber, overview.n_features, least)
        cells = (
            []
            if overview.is_complete
            else (yield from grid_summaries(overview.sample, bandwidth, overview.n_rows))
        )
        small, large = cells or (overview.coreset, overview.sample)
        if not cells:
            # In many dimensions a row may have no neighbour within a bandwidth that suits a centre.
            seeder = Seeder.on(overview.coreset, _CRISP_SEEDS)
            if len(seeds := seeder.plus_plus(overview.rng(0))) == _CRISP_SEEDS:
                explorer.climb(small, seeder.lloyd(seeds)[0])
        explorer.explore(small, thorough=small.sample.is_complete)
        if large is not small:
            explorer.resettle(large)
        if not small.sample.is_complete:
            explorer.explore(large)

        ascents, unvisited = yield from _finish(explorer, overview, small, large)
        ends = sum((ascent.ends for ascent in ascents), Peaks.none(overview.n_features))
        modes = ends.heavier_than(least).apart(bandwidth)
        found = float(bandwidth), modes.weight, float(least), unvisited
        rule = self.restore({f"{name}_": x for name, x in zip(_FOUND, found, strict=True)})
        converged = all(ascent.converged for ascent in ascents)
        solution = Solution(rule, modes.points, _history(ascents, modes), converged)
        return solution.reordered(standard_order(modes.points))

    def restore(self, attributes: Mapping[str, Any]) -> Rule:
        return ModeRule(kernel=self.kernel, **{name: attributes[f"{name}_"] for name in _FOUND})

    def diagnose(self, overview: Overview, fitted: Fitted) -> list[Diagnostic]:
        found, rule = diagnostics.unfinished(fitted, self.max_iter, self.tol), fitted.rule
        assert isinstance(rule, ModeRule)
        if rule.mode_weights.max() < rule.min_weight:
            message = (
                f"no mode has the weight min_weight={rule.min_weight:.3g} within the bandwidth "
                f"{rule.bandwidth:.3g}, so only the heaviest is kept; raise the bandwidth"
            )
            found.append(Diagnostic("bandwidth", message))
        elif fitted.n_clusters == 1:
            message = (
                f"the data has one mode at the bandwidth {rule.bandwidth:.3g}, and so one cluster; "
                "if it should have more, lower the bandwidth, or use fewer features or FuzzyCMeans"
            )
            found.append(Diagnostic("one_mode", message))
        partition = diagnostics.Partition(overview, fitted)
        return found + diagnostics.in_the_data(partition, "raise min_weight")

    def state_shape(self, n_features: int) -> tuple[int, int]:
        return _CRISP_SEEDS, n_features

    def check_parameters(self) -> None:
        super().check_parameters()
        checks.complete_rows(self)
        checks.above("bandwidth", self.bandwidth, 0, or_be=[None])
        checks.one_of("kernel", self.kernel, list(WINDOWS))
        if self.min_weight is not None:
            checks.at_least("min_weight", self.min_weight, 0)


def _history(ascents: list[Ascent], modes: Peaks) -> list[float]:
    """The objective at each step, of the climbs that ended as these modes."""
    n_steps, heights = sum(len(ascent.heights) for ascent in ascents), []
    for k, ascent in enumerate(ascents):  # a later one waits for the earlier
        before = sum(len(earlier.heights) for earlier in ascents[:k])
        padding = before, n_steps - before - len(ascent.heights)
        heights.append(np.pad(ascent.heights, (padding, (0, 0)), "edge"))
    trails = np.hstack(heights)
    kept = np.abs(trails[-1] - modes.density[:, None]).argmin(axis=1)
    return [-float(total) for total in trails[:, kept].sum(axis=1)]


def _finish(
    explorer: Explorer, overview: Overview, small: ScaledSample, large: ScaledSample
) -> Procedure[tuple[list[Ascent], float]]:
    """Finish the climbs on all the rows, while the same passes look for rows not yet visited."""
    climber = replace(explorer.climber, longest_leap=0.15)
    first, least = explorer.candidates(), explorer.least_weight
    # A peak of the summary that slides far was no mode: the summary can say where it leads.
    main = replace(climber, leash=0.4).climb(first.points, first[:0], least)
    both: list[Procedure[Any]] = [
        main,
        _scout(explorer, overview, small if small.sample.is_complete else large),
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


def _scout(explorer: Explorer, overview: Overview, summary: ScaledSample) -> Procedure[float]:
    """Explore from unvisited rows that the summary lacks, and give the weight still unvisited."""
    limit = explorer.climber.bandwidth**2
    if summary.sample.is_complete:
        return float(summary.weights @ (summary.nearest(explorer.path).cost > limit))
    for left in reversed(range(_SCOUTING_PASSES)):
        path, n_peaks = explorer.path, len(explorer.candidates())
        draw = FarDraw(_UNVISITED_ROWS, overview.seed + 4 + left, centers=path, limit=limit)
        (drawn,) = yield [draw]
        far = ScaledSample(draw.sample(drawn), overview.sample.preparation, None)
        if not left or not len(far.sample):
            break
        explorer.explore(summary.with_far_rows(far.sample, path, limit))
        if len(explorer.candidates()) == n_peaks:
            far = far.subset(far.nearest(explorer.path).cost > limit)
            break
    return float(far.weights.sum())
