"""What a fit knows of the rows without a pass: their moments, and samples in the model's units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dfuzzy.fitting.memberships import Crisp
from dfuzzy.fitting.policy import CROWD, coreset_size
from dfuzzy.fitting.rule import Iteration, MeanRule, Rule
from dfuzzy.fitting.sampling import Draw, FarDraw, Sample
from dfuzzy.fitting.scaling import Scaling
from dfuzzy.fitting.steppers import Point
from dfuzzy.fitting.survey import Survey
from dfuzzy.kernels import rules, sums
from dfuzzy.kernels.sweep import Preparation, Sweep
from dfuzzy.runtime.jobs import Job, Sums
from dfuzzy.runtime.threads import run_in_memory

EUCLIDEAN = MeanRule(Crisp())


@dataclass(frozen=True)
class _Nearest(Job):
    rule: Rule
    state: np.ndarray

    def bind(self, sweep: Sweep) -> Sums:
        nearest = self.rule.nearest(sweep, self.state)
        return {name: sweep.collect(buffer)[0] for name, buffer in nearest._asdict().items()}

    def merge(self, first: Sums, second: Sums) -> Sums:
        return {name: np.concatenate([first[name], second[name]]) for name in first}


@dataclass(frozen=True)
class ScaledSample:
    """A sample with the preparation that puts it in a model's units."""

    sample: Sample
    preparation: Preparation
    context: str | None = None

    def __len__(self) -> int:
        return len(self.sample)

    def run(self, jobs: Sequence[Job]) -> list[Sums]:
        """One sweep over the sample."""
        return run_in_memory(self.sample.block, self.preparation, jobs)

    def sweep(self) -> Sweep:
        """A sweep to add steps to."""
        return Sweep(self.sample.block, self.preparation)

    def evaluate(self, rule: Rule, state: np.ndarray) -> Point:
        """One iteration on the sample."""
        return rule.point(state, self.run([Iteration(rule, state)])[0])

    def redrawn(self, draw: Draw) -> "ScaledSample":
        """A smaller sample of this one."""
        if len(self) <= draw.size:
            return self
        (drawn,) = self.run([draw])
        drawn["position"] = self.sample.positions[drawn["position"]]
        return replace(self, sample=draw.sample(drawn))

    def subset(self, kept: np.ndarray) -> "ScaledSample":
        """The rows that a mask keeps."""
        return replace(self, sample=self.sample.take(np.flatnonzero(kept)))

    def with_far_rows(self, far: Sample, centers: np.ndarray, limit: float) -> "ScaledSample":
        """This sample, with `far` standing for the rows whose cost is above `limit`."""
        near = self.subset(self.nearest(centers).cost <= limit).sample
        return replace(self, sample=near.overlaid(far))

    @cached_property
    def weights(self) -> np.ndarray:
        """What each row counts for. A context counts as it does at m = 2."""
        weights, context = self.sample.weights, self.context
        return weights * self.sample.block.columns[context] ** 2 if context else weights

    @property
    def effective_size(self) -> float:
        """As how many usable rows of equal weight it counts."""
        sweep = self.sweep()
        weights = replace(EUCLIDEAN, context=self.context).weights(sweep)
        total, squares = sums.totals(sweep, weights), sums.dots(sweep, weights, weights)
        sweep.run()
        return float(total[0] ** 2 / squares[0]) if squares[0] else 0.0

    @cached_property
    def _scaled(self) -> tuple[np.ndarray, np.ndarray | None]:
        sweep = self.sweep()
        values = sweep.collect(sweep.values)
        presence = None if sweep.presence is None else sweep.collect(sweep.presence)
        sweep.run()
        return values.T, None if presence is None else presence.T > 0

    @property
    def points(self) -> np.ndarray:
        """The rows in scaled units, with gaps at about their feature's mean."""
        return self._scaled[0]

    @property
    def observed(self) -> np.ndarray | None:
        """Which values of `points` are real, if some are not."""
        return self._scaled[1]

    def nearest(self, state: np.ndarray, rule: Rule = EUCLIDEAN) -> rules.Nearest:
        """Each row's cheapest cluster, and its cost there."""
        return rules.Nearest(**self.run([_Nearest(rule, state)])[0])

    def quantile(self, values: np.ndarray, level: float) -> float:
        """A weighted quantile of one value for each row."""
        return float(np.quantile(values, level, weights=self.weights, method="inverted_cdf"))

    def refill(self, state: np.ndarray, empty: np.ndarray, cap: float) -> np.ndarray | None:
        """Move empty clusters to the rows served worst at up to `cap`; None if none gains."""
        width = self.points.shape[1]
        state, placed = state.copy(), ~empty
        cost, added = np.inf, state[placed, :width]
        for cluster in np.flatnonzero(empty):
            cost = np.minimum(cost, self.nearest(added).cost) if len(added) else cost
            regret = self.weights * (np.minimum(cost, cap) if len(added) else 1.0)
            if regret.max() <= 0:
                break
            state[cluster, :width], placed[cluster] = self.points[regret.argmax()], True
            added = state[[cluster], :width]
        return state if (placed & empty).any() else None


class Progress(NamedTuple):
    """How far an earlier run of the same fit came."""

    states: list[np.ndarray]
    history: list[float]


@dataclass(frozen=True)
class Overview:
    """One model's view of the data, in scaled units. Nothing here makes a pass."""

    sample: ScaledSample
    coreset: ScaledSample  # a few thousand rows of the sample, which favour those far out
    is_complete: bool  # the sample is all of the data
    mean: np.ndarray
    variance: np.ndarray
    weight: float
    n_rows: int
    n_skipped: int
    scaling: Scaling
    seed: int
    progress: Progress | None = None
    large_sample: ScaledSample | None = None  # see `strata`; only to iterate on

    @classmethod
    def of(
        cls, survey: Survey, scaling: Scaling, sample: ScaledSample, n_clusters: int, seed: int
    ) -> "Overview":
        """The overview for a model with about `n_clusters`."""
        wide = scaling.widened(len(survey.mean))
        mean, variance = wide.to_scaled(survey.mean), survey.variance / wide.divisor**2
        size, typical = coreset_size(survey.n_samples, n_clusters), float(variance.sum()) or 1.0
        favour: dict[str, Any] = {"centers": mean[None], "limit": typical, "near": typical}
        coreset = sample.redrawn(FarDraw(size, seed + 1, sample.context, **favour))
        counts = survey.weight, survey.n_samples, survey.n_skipped
        is_complete = sample.sample.is_complete
        overview = cls(sample, coreset, is_complete, mean, variance, *counts, scaling, seed)
        if survey.large_sample is None:
            return overview
        large = replace(sample, sample=survey.large_sample)
        # Unlike the other, it pays no heed to weights and gaps, which can leave little of it.
        is_better = large.effective_size > len(sample)
        return replace(overview, large_sample=large if is_better else None)

    @property
    def n_features(self) -> int:
        """How many features there are. A row may hold as many spreads after them."""
        return len(self.scaling.shift)

    @cached_property
    def scale(self) -> float:
        """The root mean variance of the features, by which tolerances go."""
        return float(np.sqrt(self.variance.mean())) or 1.0

    @property
    def precision(self) -> float:
        """The machine epsilon of the passes."""
        return float(np.finfo(self.sample.preparation.dtype).eps)

    @property
    def best_sample(self) -> ScaledSample:
        """The sample whose fixed points lie closest to those of all the rows."""
        return self.large_sample or self.sample

    def rng(self, *purpose: int) -> np.random.Generator:
        """A generator of its own for each purpose, so that none disturbs another."""
        return np.random.default_rng([self.seed, *purpose])

    def in_miniature(self) -> "Overview":
        """As if the coreset were all the data. `coreset.run` then makes the passes."""
        return replace(self, sample=self.coreset, is_complete=True, large_sample=None)

    def far_draw(self, centers: np.ndarray, limit: float) -> FarDraw:
        """The job that samples the rows whose squared distance from `centers` exceeds `limit`."""
        size = coreset_size(0, len(centers)) // 2
        if len(centers) > CROWD:  # every task may draw so many, and they must stay few
            size = max(len(self.coreset) // 8, len(centers))
        return FarDraw(size, self.seed + 2, self.sample.context, centers=centers, limit=limit)

    def with_far_rows(self, draw: FarDraw, far: Sample) -> "Overview":
        """With what that job drew standing for those rows, in both samples."""
        sample, coreset = (
            rows.with_far_rows(far, draw.centers, draw.limit)
            for rows in (self.sample, self.coreset)
        )
        return replace(self, sample=sample, coreset=coreset, large_sample=None)
