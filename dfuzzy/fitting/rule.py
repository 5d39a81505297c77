"""A model's mathematics: a cost, a membership rule and a prototype. And the jobs that apply it."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from dfuzzy.fitting.memberships import Membership
from dfuzzy.fitting.scaling import Scaling
from dfuzzy.fitting.steppers import Point
from dfuzzy.kernels import costs, rules, sums, wide_sums
from dfuzzy.kernels.nearest import nearest_center
from dfuzzy.kernels.sweep import Block, Sweep
from dfuzzy.runtime.jobs import Job, Sums


@dataclass(frozen=True)
class Rule(ABC):
    """What one iteration computes, given a state.

    A state is one array in scaled units, with a line for each cluster that starts with its centre.
    """

    membership: Membership
    _: KW_ONLY
    noise: float | None = None  # every row's distance from a noise cluster, which has no centre
    context: str | None = None  # a column that a row's memberships sum to

    # The cost.

    @abstractmethod
    def costs(self, sweep: Sweep, state: np.ndarray) -> np.ndarray:
        """The cost of each row in each cluster: as a rule, a squared distance."""

    def loss(self, sweep: Sweep, cost: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """A concave function of the costs that stands in their place, and its slope if not 1."""
        return cost, None

    def distances(self, sweep: Sweep, state: np.ndarray) -> np.ndarray:
        """Each row's distance from each cluster."""
        return self.as_distances(sweep, self.costs(sweep, state))

    def as_distances(self, sweep: Sweep, squares: np.ndarray) -> np.ndarray:
        """The distances that squared ones stand for."""
        return costs.square_roots(sweep, squares)

    # The prototype.

    @abstractmethod
    def sums(self, sweep: Sweep, state: np.ndarray, pull: np.ndarray) -> Sums:
        """What `update` needs. `mass` has a line per cluster, all zero if the cluster is empty."""

    @abstractmethod
    def update(self, state: np.ndarray, sums: Sums) -> np.ndarray:
        """The next state, whose objective is no higher. An empty cluster keeps its own."""

    def feasible(self, state: np.ndarray) -> np.ndarray:
        """The state, or the nearest that is allowed if a leap has gone out of bounds."""
        return state

    def state_width(self, n_features: int) -> int:
        """How many numbers describe a cluster."""
        return n_features

    def check(self, n_clusters: int, n_features: int) -> None:
        """Refuse a stored rule whose own numbers do not suit so many clusters and features."""
        return

    def penalty(self, state: np.ndarray) -> float:
        """The part of the objective that belongs to no row."""
        return 0.0

    def attributes(self, state: np.ndarray, scaling: Scaling) -> dict[str, Any]:
        """What a fitted model shows of the rule and the state, beside its centres."""
        return {}

    # The three together.

    @property
    def is_smooth(self) -> bool:
        """Whether a sample, once its error is known, can tell where the iteration will end."""
        return not self.membership.is_crisp

    def statistics(self, sweep: Sweep, state: np.ndarray) -> Sums:
        """One iteration's sums, and the rows' part of the objective."""
        pull, objective = self.pull(sweep, self.costs(sweep, state))
        return self.sums(sweep, state, pull) | {"objective": objective}

    def assign(self, sweep: Sweep, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's label, and as many of its costs as `objective` and `labelled_rows` need."""
        cost = self.costs(sweep, state)
        return self.membership.labels(sweep, cost), cost

    def nearest(self, sweep: Sweep, state: np.ndarray) -> rules.Nearest:
        """Each row's cheapest cluster, and its cost there."""
        return rules.nearest(sweep, self.costs(sweep, state))

    def objective(self, sweep: Sweep, state: np.ndarray, cost: np.ndarray) -> np.ndarray:
        """The rows' part of the objective. It may overwrite `cost`."""
        return self.pull(sweep, cost)[1]

    def point(self, state: np.ndarray, sums: Sums) -> Point:
        """What an `Iteration` found out about a state."""
        objective = float(sums["objective"].sum()) + self.penalty(state)
        return Point(state, objective, self.update(state, sums), sums["mass"])

    def scratch_lines(self, state: np.ndarray) -> int:
        """How many numbers `statistics` keeps for each row, if that is many."""
        return 0

    def pull(self, sweep: Sweep, cost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's pull on each cluster, and the objective. It may overwrite `cost`."""
        loss, slope = self.loss(sweep, self._with_noise(sweep, cost))
        pull, objective = self.membership.pull(sweep, loss, self.weights(sweep))
        if slope is not None:  # the loss lies below its tangent
            sweep.add(rules.multiply, pull, slope, pull)
        return pull[: len(cost)], objective

    def weights(self, sweep: Sweep) -> np.ndarray:
        """The weight with which each row counts in the objective."""
        if self.context is None:
            return sweep.weights
        context = rules.raised(sweep, sweep.column(self.context), self.membership.m)
        return rules.product(sweep, sweep.weights, context)

    def shares(self, sweep: Sweep, cost: np.ndarray) -> np.ndarray:
        """Each row's share in each cluster, summing to 1 whatever the noise and the context."""
        return self.membership.shares(sweep, self.loss(sweep, cost)[0])

    def shares_beside_noise(self, sweep: Sweep, cost: np.ndarray) -> np.ndarray:
        """The shares that the noise cluster leaves."""
        return self.shares(sweep, self._with_noise(sweep, cost))[: len(cost)]

    def counted_rows(self, sweep: Sweep) -> np.ndarray:
        """1 for the usable rows within the context, 0 for the rest."""
        return rules.positive(sweep, sweep.column(self.context)) if self.context else sweep.valid

    def labelled_rows(self, sweep: Sweep, cost: np.ndarray) -> np.ndarray:
        """1 for those of them that are no noise."""
        counted = self.counted_rows(sweep)
        if self.noise is None:
            return counted
        return rules.within(sweep, rules.nearest(sweep, cost).cost, self.noise**2, counted)

    def layer(self, name: str, sweep: Sweep, cost: np.ndarray) -> np.ndarray:
        """The per-row result called `name`."""
        if name == "label":
            return self.membership.labels(sweep, cost)
        if name == "uncertainty":
            return rules.uncertainty(sweep, self.shares(sweep, cost))
        shares = self.shares_beside_noise(sweep, cost)
        return rules.product(sweep, shares, sweep.column(self.context)) if self.context else shares

    def reordered(self, order: np.ndarray) -> Self:
        """The same for renumbered clusters."""
        return replace(self, membership=self.membership.reordered(order))

    def with_noise_at(self, distance: float | None) -> Self:
        """The same with a noise cluster, at a distance as `attributes` and `distances` give it."""
        return replace(self, noise=distance)

    def _with_noise(self, sweep: Sweep, cost: np.ndarray) -> np.ndarray:
        return cost if self.noise is None else rules.with_line(sweep, cost, self.noise**2)


class MeanRule(Rule):
    """The cost is the squared Euclidean distance, and the prototype a weighted mean."""

    def costs(self, sweep: Sweep, state: np.ndarray) -> np.ndarray:
        return costs.squared_distances(sweep, state)

    @property
    def is_k_means(self) -> bool:
        """Whether only the distance to the nearest centre matters, so that no other is needed."""
        is_plain = type(self).costs is MeanRule.costs and type(self).loss is MeanRule.loss
        return is_plain and self.membership.is_crisp

    def nearest(self, sweep: Sweep, state: np.ndarray) -> rules.Nearest:
        return nearest_center(sweep, state) if self.is_k_means else super().nearest(sweep, state)

    def assign(self, sweep: Sweep, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.nearest(sweep, state) if self.is_k_means else super().assign(sweep, state)

    def statistics(self, sweep: Sweep, state: np.ndarray) -> Sums:
        if not self.is_k_means or self.noise is not None:
            return super().statistics(sweep, state)
        labels, lowest = self.nearest(sweep, state)
        objective = sums.dots(sweep, lowest, self.weights(sweep))
        return self.sums(sweep, state, labels) | {"objective": objective}

    def sums(self, sweep: Sweep, state: np.ndarray, pull: np.ndarray) -> Sums:
        if not self.membership.is_crisp:
            return wide_sums.mean_sums(sweep, pull)
        found = sums.label_mean_sums(sweep, pull, len(state) + (self.noise is not None))
        return {name: lines[: len(state)] for name, lines in found.items()}

    def update(self, state: np.ndarray, sums: Sums) -> np.ndarray:
        mass = sums["mass"]
        return np.asarray(np.divide(sums["moment"], mass, out=state.copy(), where=mass > 0))


@dataclass(frozen=True)
class Iteration(Job):
    """The statistics of one iteration."""

    rule: Rule
    state: np.ndarray

    @property
    def scratch_lines(self) -> int:
        return self.rule.scratch_lines(self.state)

    def bind(self, sweep: Sweep) -> Sums:
        return self.rule.statistics(sweep, self.state)


@dataclass(frozen=True)
class Assessment(Job):
    """The rows' objective and the clusters' sizes; for rows in memory, their labels too."""

    rule: Rule
    state: np.ndarray
    labels: np.ndarray | None = None  # to fill in, for all the rows

    def bind(self, sweep: Sweep) -> Sums:
        rule = self.rule
        labels, cost = rule.assign(sweep, self.state)
        labelled = rule.labelled_rows(sweep, cost)
        if self.labels is not None:
            sweep.collect(labels, self.labels[None, sweep.block.run_starts[0] :], labelled)
        return {
            "sizes": sums.tallies(sweep, labels, labelled, len(self.state)),
            "counted": sums.totals(sweep, rule.counted_rows(sweep)),
            "weight": sums.totals(sweep, sweep.weights),
            "objective": rule.objective(sweep, self.state, cost),
        }

    def finish(self, block: Block, sums: Sums) -> Sums:
        return sums | {name: sums[name].astype(np.int64) for name in ("sizes", "counted")}
