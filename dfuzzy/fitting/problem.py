"""What a model is given to fit with: the data's statistics, its samples, seeds and the solver."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from dfuzzy.fitting.opening import Survey
from dfuzzy.fitting.rehearsal import Rehearsal
from dfuzzy.fitting.rule import Iteration, Rule
from dfuzzy.fitting.sampling import FarDraw
from dfuzzy.fitting.scaling import Scaling
from dfuzzy.fitting.seeding import Seeder, first_lowest, is_distinct
from dfuzzy.fitting.solver import Solution, Stopping, as_point, iterate
from dfuzzy.fitting.steppers import Anderson, Corrected, Forecast, Point, Stepper
from dfuzzy.kernels.sweep import Preparation
from dfuzzy.runtime.jobs import Procedure, drive

GROSS = 100  # a gross outlier has this many times the squared distance of nine rows in ten
_FAR_ROWS = 2048
_MOST_POOLED = 8  # rival seeds, of all searches
_MANY_CLUSTERS = 50  # among more, the differences between local minima average out
_REHEARSAL_STEPS = 300
_ROUGH = 2e-2  # a tolerance that tells local minima apart


@dataclass(frozen=True)
class Effort:
    """How the solver is to run."""

    max_iter: int
    tol: float
    accelerate: bool


class Problem:
    """One model's view of the data. Nothing here makes a pass except by yielding its jobs."""

    _more_searches = 3  # for seeds, at most

    def __init__(
        self,
        survey: Survey,
        scaling: Scaling,
        preparation: Preparation,
        context: str | None,
        n_clusters: int,
        seed: int,
    ) -> None:
        self.scaling, self.context, self.n_clusters, self.seed = scaling, context, n_clusters, seed
        self.weight = survey.weight
        self.mean = scaling.to_scaled(survey.mean)
        self.variance = survey.variance / scaling.divisor**2
        self.scale = float(np.sqrt(self.variance.mean())) or 1.0
        self.sample = Rehearsal(survey.samples[context], preparation, context)
        self.is_small = self.sample.sample.is_complete  # the sample is all of the data
        self.n_rows, self._n_skipped = survey.n_samples, survey.n_skipped
        # The user's own start may be better than the samples, whose noise could swap its clusters.
        self.start_is_given = False
        self._precision = float(np.finfo(preparation.dtype).eps)

    def rng(self, *purpose: int) -> np.random.Generator:
        """A generator of its own for each purpose, so that none disturbs another."""
        return np.random.default_rng([self.seed, *purpose])

    @cached_property
    def core(self) -> Rehearsal:
        """A few thousand rows of the sample, which favour those far from the mean."""
        size = max(4096, 64 * self.n_clusters, min(self.n_rows // 256, 16384))
        typical = float(self.variance.sum()) or 1.0
        favour = FarDraw(
            size, self.seed + 1, self.context, centers=self.mean[None], limit=typical, near=typical
        )
        return self.sample.redrawn(favour)

    @cached_property
    def seeder(self) -> Seeder:
        """k-means on the core; on its complete rows alone, if there are enough."""
        points, weights, observed = self.core.points, self.core.weights, self.core.observed
        if observed is not None:
            whole = observed.all(axis=1)
            if len(np.unique(points[whole], axis=0)) >= max(20 * self.n_clusters, len(points) / 10):
                points, weights = points[whole], weights[whole]
            else:
                weights = weights * observed.mean(axis=1) ** 2
        return Seeder(points, weights, self.n_clusters)

    def in_miniature(self) -> "Problem":
        """The problem whose data is this one's core. `core.run` makes its passes."""
        small = copy.copy(self)
        small.sample, small.is_small = self.core, True
        return small

    def seeds(self, method: str, restart: int = 0) -> Procedure[list[np.ndarray]]:
        """Starting centres by one of the methods that `init` names: the best set, then rivals."""
        rng, n_found = self.rng(restart), 0
        while True:
            centers = (self.seeder.at_random if method == "random" else self.seeder.plus_plus)(rng)
            if len(centers) == self.n_clusters:
                return self._rivals(centers, rng) if method == "auto" else [centers]
            # The sample has too few distinct rows, but the data may have more.
            draw = self._far_draw(centers, 0.0)
            (drawn,) = yield [draw]
            far = Rehearsal(draw.sample(drawn), self.sample.preparation, self.context)
            if not len(far.sample) or len(centers) <= n_found:
                raise ValueError(self._too_few_rows(len(centers)))
            self._absorb(far, centers, 0.0)
            n_found = len(centers)

    def _rivals(self, centers: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        found = self.seeder.search(centers, rng)
        # Close minima are a sign of many more. Beside large data, further searches cost little.
        n_more = min(self.n_rows // (64 * len(self.seeder.points)), self._more_searches)
        if len(found) == 1 or not n_more or self.n_clusters > _MANY_CLUSTERS:
            return found
        for _ in range(n_more):
            found += self.seeder.search(self.seeder.plus_plus(rng), rng)
        return self.seeder.shortlist([self.seeder.lloyd(x) for x in found], _MOST_POOLED)

    def _too_few_rows(self, n_distinct: int) -> str:
        remedy = "ask for fewer clusters"
        if self._n_skipped:
            remedy = (
                f"{self._n_skipped:,} rows were skipped for their gaps, so leave out the features "
                f'that have most gaps, use missing="partial", or {remedy}'
            )
        return (
            f"n_clusters={self.n_clusters} needs as many distinct rows of positive weight, but "
            f"there are {n_distinct} (n_samples={self.n_rows}); {remedy}"
        )

    @cached_property
    def trimmed_seeds(self) -> list[np.ndarray]:
        """For models that resist outliers: seeds that ignore the outermost tenth of the data, and
        seeds that ignore only the gross outliers, if there are any."""
        points, weights = self.seeder.points, self.seeder.weights
        middle = np.quantile(points, 0.5, axis=0, weights=weights, method="inverted_cdf")
        distance = ((points - middle) ** 2).sum(axis=1)
        edge = np.quantile(distance, 0.9, weights=weights, method="inverted_cdf")
        found = []
        for inner in (distance <= edge, distance <= GROSS * edge):
            if not inner.all():
                seeder, rng = Seeder(points[inner], weights[inner], self.n_clusters), self.rng(0, 1)
                if len(centers := seeder.plus_plus(rng)) == self.n_clusters:
                    found.append(seeder.search(centers, rng)[0])
        return found

    def measure_scale(self, rows: Rehearsal) -> None:
        """Take the scale, by which tolerances go, from these rows instead of from all."""
        offsets = rows.points - np.average(rows.points, axis=0, weights=rows.weights)
        self.scale = float(np.sqrt(np.average(offsets**2, 0, rows.weights).mean())) or self.scale

    def best_starts(self, rule: Rule, starts: list[np.ndarray]) -> list[np.ndarray]:
        """The start that leads to the lowest objective under `rule`, then those that the sample
        cannot tell from it. All are advanced on the way."""
        if len(starts) == 1:
            return starts
        rule = replace(rule, context=self.context)
        states = [self.rehearse(rule, start, _ROUGH).state for start in starts]
        # The core is too small to rank close rivals.
        before = [self.sample.evaluate(rule, state) for state in states]
        points = [self.sample.evaluate(rule, point.mapped) for point in before]
        # Further steps gain about as much again as the first.
        scores = 2 * np.array([x.objective for x in points]) - [x.objective for x in before]
        best = first_lowest(scores)
        if self.is_small or self.n_clusters > _MANY_CLUSTERS:
            return [points[best].mapped]
        noise = 2 * scores[best] / np.sqrt(len(self.sample.sample))
        found, radius = [points[best].mapped], points[best].objective / self.weight
        for k in scores.argsort(kind="stable"):
            if scores[k] < scores[best] + noise and is_distinct(points[k].mapped, found, radius):
                found.append(points[k].mapped)
        return found

    def rehearse(
        self, rule: Rule, state: np.ndarray, tol: float = 3e-3, on: Rehearsal | None = None
    ) -> Solution:
        """Converge on a sample, which costs no pass: on the core, if the start is our own."""
        on = on or (self.sample if self.start_is_given else self.core)
        stopping = Stopping(_REHEARSAL_STEPS, tol * self.scale, tol / 100, self._precision)
        rule = replace(rule, context=self.context)
        return drive(iterate(rule, state, Anderson(), stopping, self.core.refill), on.run)

    def solve(
        self, rule: Rule, state: np.ndarray, effort: Effort, scout: bool = False
    ) -> Procedure[Solution]:
        """Take a state to a fixed point of all the rows.

        With `scout`, the first pass also looks for distant groups that the sample missed.
        """
        rule = replace(rule, context=self.context)
        rehearsed = effort.accelerate and not self.is_small
        start: np.ndarray | Point = state
        stepper = Anderson() if effort.accelerate else Stepper()
        if rehearsed:
            if not (self.start_is_given and rule.is_smooth):
                start = state = self._rehearse_in_stages(rule, state)
            if scout and self.n_clusters > 1:
                start = yield from self._scout(rule, state)
            on_sample, distance = partial(self.sample.evaluate, rule), effort.tol * self.scale
            stepper = Corrected(on_sample, distance) if rule.is_smooth else Forecast(on_sample)
        gain = effort.tol if rehearsed else effort.tol**2
        stopping = Stopping(effort.max_iter, effort.tol * self.scale, gain, self._precision)
        return (yield from iterate(rule, start, stepper, stopping, self.core.refill))

    def _rehearse_in_stages(self, rule: Rule, state: np.ndarray) -> np.ndarray:
        return self.rehearse(rule, self.rehearse(rule, state).state, 2e-3, self.sample).state

    def _scout(self, rule: Rule, state: np.ndarray) -> Procedure[np.ndarray | Point]:
        """The first pass's point; or a better start, if the rows served worst call for one."""
        cost, weights = self.core.nearest(state)[1], self.core.weights
        limit = self.core.quantile(cost, 0.995)
        draw = self._far_draw(state, limit)
        sums, drawn = yield [Iteration(rule, state), draw]
        far = Rehearsal(draw.sample(drawn), self.sample.preparation, self.context)
        if len(far.sample):
            surprise = far.weights @ far.nearest(state)[1] - weights @ (cost * (cost > limit))
            if surprise > self.seeder.removal_costs(state).min() / 4:
                self._absorb(far, state, limit)
                moved = self.seeder.search(state, self.rng(0, 2))[0]
                if self.seeder.lloyd(moved)[1] < 0.99 * self.seeder.lloyd(state)[1]:
                    return self._rehearse_in_stages(rule, moved)
        return as_point(rule, sums)

    def _far_draw(self, centers: np.ndarray, limit: float) -> FarDraw:
        size = max(_FAR_ROWS, 4 * self.n_clusters)
        return FarDraw(size, self.seed + 2, self.context, centers=centers, limit=limit)

    def _absorb(self, far: Rehearsal, centers: np.ndarray, limit: float) -> None:
        """Let `far` stand for the rows beyond `limit` in both samples."""
        self.core = self.core.with_far_rows(far, centers, limit)
        self.sample = self.sample.with_far_rows(far, centers, limit)
        del self.seeder
        vars(self).pop("trimmed_seeds", None)
