"""What the engine asks of a model's mathematics."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dfuzzy.kernels import costs, rules, sums
from dfuzzy.kernels.sweep import Block, Sweep
from dfuzzy.runtime.jobs import Job, Sums


@dataclass(frozen=True, kw_only=True)
class Rule:
    """A cost, a membership rule, sums and an update. As it stands it is fuzzy c-means.

    A model overrides the pieces in which it differs. Its state is one array with a line for
    each cluster, in scaled units, that starts with the centre.
    """

    m: float
    context: str | None = None  # a column that a row's memberships sum to

    # Whether `update` is a differentiable function of the state.
    is_smooth: ClassVar[bool] = True

    def costs(self, sweep: Sweep, state: np.ndarray) -> np.ndarray:
        """The cost of each row in each cluster."""
        return costs.squared_distances(sweep, state)

    def pull(self, sweep: Sweep, cost: np.ndarray) -> tuple[Any, np.ndarray]:
        """Each row's pull on each cluster, and the objective. It may overwrite `cost`."""
        return rules.fuzzy_pull(sweep, cost, self.m, self.weights(sweep))

    def sums(self, sweep: Sweep, state: np.ndarray, pull: Any) -> Sums:
        """What `update` needs. `mass` has a line per cluster, all zero if the cluster is empty."""
        return sums.mean_sums(sweep, pull)

    def statistics(self, sweep: Sweep, state: np.ndarray) -> Sums:
        """One iteration's sums, and the objective of `state`."""
        pull, objective = self.pull(sweep, self.costs(sweep, state))
        return self.sums(sweep, state, pull) | {"objective": objective}

    def masses(self, sums: Sums) -> np.ndarray:
        """The total pull on each cluster, as one column or one for each feature."""
        return sums["mass"]

    def update(self, state: np.ndarray, sums: Sums) -> np.ndarray:
        """The next state, whose objective is no higher. An empty cluster keeps its own."""
        mass = self.masses(sums)
        return np.asarray(np.divide(sums["moment"], mass, out=state.copy(), where=mass > 0))

    def penalty(self, state: np.ndarray) -> float:
        """A term that the solver adds to the objective, and that results leave out."""
        return 0.0

    def scratch_lines(self, state: np.ndarray) -> int:
        """How many numbers `statistics` keeps for each row, if that is many."""
        return 0

    def labels(self, sweep: Sweep, cost: np.ndarray) -> np.ndarray:
        """Each row's cluster."""
        return rules.nearest(sweep, cost).labels

    def distances(self, sweep: Sweep, cost: np.ndarray) -> np.ndarray:
        """The distances behind the costs."""
        return costs.square_roots(sweep, cost)

    def shares(self, sweep: Sweep, cost: np.ndarray) -> np.ndarray:
        """Each row's share in each cluster, summing to 1."""
        return rules.memberships(sweep, cost, self.m)

    def memberships(self, sweep: Sweep, cost: np.ndarray) -> np.ndarray:
        """Each row's shares, summing to its context."""
        shares = self.shares(sweep, cost)
        return rules.product(sweep, shares, sweep.column(self.context)) if self.context else shares

    def layer(self, name: str, sweep: Sweep, cost: np.ndarray) -> np.ndarray:
        """The per-row result called `name`."""
        if name == "uncertainty":
            return rules.uncertainty(sweep, self.shares(sweep, cost))
        makers = {"label": self.labels, "distance": self.distances, "membership": self.memberships}
        return makers[name](sweep, cost)

    def weights(self, sweep: Sweep) -> np.ndarray:
        """The weight with which each row counts in the objective."""
        if self.context is None:
            return sweep.weights
        return rules.product(
            sweep, sweep.weights, rules.raised(sweep, sweep.column(self.context), self.m)
        )

    def labelled_rows(self, sweep: Sweep) -> np.ndarray:
        """1 for rows that get a label, 0 for the rest."""
        return rules.positive(sweep, sweep.column(self.context)) if self.context else sweep.valid


@dataclass(frozen=True)
class Iteration(Job):
    """The statistics of one iteration."""

    rule: Rule
    state: np.ndarray

    @property
    def scratch_lines(self) -> int:
        return self.rule.scratch_lines(self.state)

    def bind(self, sweep: Sweep) -> Sums:
        # The state comes back too, so that a result from a checkpoint says where it was taken.
        return self.rule.statistics(sweep, self.state) | {"state": self.state}

    def merge(self, first: Sums, second: Sums) -> Sums:
        return super().merge(first, second) | {"state": first["state"]}


@dataclass(frozen=True)
class Assessment(Job):
    """The objective of a state and the clusters' sizes; for rows in memory, their labels too."""

    rule: Rule
    state: np.ndarray
    labels: np.ndarray | None = None  # to fill in, for all the rows

    def bind(self, sweep: Sweep) -> Sums:
        cost = self.rule.costs(sweep, self.state)
        labels, counted = self.rule.labels(sweep, cost), self.rule.labelled_rows(sweep)
        result = {"sizes": sums.tallies(sweep, labels, counted, len(self.state))}
        if self.labels is not None:
            sweep.collect(labels, self.labels[None, sweep.block.run_starts[0] :], counted)
        return result | {"objective": self.rule.pull(sweep, cost)[1]}

    def finish(self, block: Block, sums: Sums) -> Sums:
        return sums | {"sizes": sums["sizes"].astype(np.int64)}
