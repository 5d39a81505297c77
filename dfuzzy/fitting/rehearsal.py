"""A sample held in memory, on which work is rehearsed before it costs a pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dfuzzy.fitting.rule import Iteration, Rule
from dfuzzy.fitting.sampling import Draw, Sample
from dfuzzy.fitting.solver import as_point
from dfuzzy.fitting.steppers import Point
from dfuzzy.kernels import costs, rules
from dfuzzy.kernels.sweep import Preparation, Sweep
from dfuzzy.runtime.jobs import Job, Sums
from dfuzzy.runtime.threads import run_in_memory


@dataclass(frozen=True)
class _Nearest(Job):
    centers: np.ndarray

    @property
    def scratch_lines(self) -> int:
        return len(self.centers)

    def bind(self, sweep: Sweep) -> Sums:
        nearest = rules.nearest(sweep, costs.squared_distances(sweep, self.centers))
        return {name: sweep.collect(buffer)[0] for name, buffer in nearest._asdict().items()}

    def merge(self, first: Sums, second: Sums) -> Sums:
        return {name: np.concatenate([first[name], second[name]]) for name in first}


class Rehearsal:
    """A sample with the preparation that puts it in a model's units."""

    def __init__(self, sample: Sample, preparation: Preparation, context: str | None) -> None:
        self.sample, self.preparation, self.context = sample, preparation, context

    def run(self, jobs: Sequence[Job]) -> list[Sums]:
        """One sweep over the sample."""
        return run_in_memory(self.sample.block, self.preparation, jobs)

    def evaluate(self, rule: Rule, state: np.ndarray) -> Point:
        """One iteration on the sample."""
        return as_point(rule, self.run([Iteration(rule, state)])[0])

    def redrawn(self, draw: Draw) -> "Rehearsal":
        """A smaller sample of this one."""
        if len(self.sample) <= draw.size:
            return self
        (drawn,) = self.run([draw])
        drawn["position"] = self.sample.positions[drawn["position"]]
        return Rehearsal(draw.sample(drawn), self.preparation, self.context)

    def subset(self, kept: np.ndarray) -> "Rehearsal":
        """The rows that a mask keeps."""
        return Rehearsal(self.sample.take(np.flatnonzero(kept)), self.preparation, self.context)

    def with_far_rows(self, far: "Rehearsal", centers: np.ndarray, limit: float) -> "Rehearsal":
        """This sample, with `far` standing for the rows whose cost is above `limit`."""
        near = self.subset(self.nearest(centers)[1] <= limit).sample
        return Rehearsal(near.overlaid(far.sample), self.preparation, self.context)

    @cached_property
    def weights(self) -> np.ndarray:
        """What each row counts for. A context counts as it does at m = 2."""
        weights, context = self.sample.weights, self.context
        return weights * self.sample.block.columns[context] ** 2 if context else weights

    @cached_property
    def _scaled(self) -> tuple[np.ndarray, np.ndarray | None]:
        sweep = Sweep(self.sample.block, self.preparation)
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

    def nearest(self, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's nearest centre, and its squared Euclidean distance from it."""
        (found,) = self.run([_Nearest(centers)])
        return found["labels"], found["cost"]

    def quantile(self, values: np.ndarray, level: float) -> float:
        """A weighted quantile of one value for each row."""
        return float(np.quantile(values, level, weights=self.weights, method="inverted_cdf"))

    def refill(self, state: np.ndarray, empty: np.ndarray) -> np.ndarray | None:
        """Move empty clusters to the rows that are served worst; None if all are served exactly."""
        width = self.points.shape[1]
        state, placed = state.copy(), ~empty
        for cluster in np.flatnonzero(empty):
            cost = self.nearest(state[placed, :width])[1] if placed.any() else 1.0
            regret = self.weights * cost
            if regret.max() > 0:
                state[cluster, :width], placed[cluster] = self.points[regret.argmax()], True
        return state if (placed & empty).any() else None
