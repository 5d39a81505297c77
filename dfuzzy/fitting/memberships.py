"""Membership rules: how a row's costs become its shares in the clusters, and its pull on them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from dfuzzy.kernels import rules, sums
from dfuzzy.kernels.sweep import Sweep


@dataclass(frozen=True)
class Membership(ABC):
    """A membership rule. Costs have a line for each cluster, then one for noise if there is any."""

    m: float = 1.0  # the power of the memberships in the objective

    is_crisp: ClassVar[bool] = False

    @abstractmethod
    def pull(
        self, sweep: Sweep, cost: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's pull on each cluster, and the objective. It may overwrite `cost`."""

    @abstractmethod
    def shares(self, sweep: Sweep, cost: np.ndarray) -> np.ndarray:
        """Each row's share in each cluster, summing to 1."""

    def labels(self, sweep: Sweep, cost: np.ndarray) -> np.ndarray:
        """Each row's cluster."""
        return rules.nearest(sweep, cost).labels

    def attributes(self) -> dict[str, Any]:
        """What a fitted model shows of it."""
        return {}

    def reordered(self, order: np.ndarray) -> Self:
        """The same for renumbered clusters."""
        return self


class Crisp(Membership):
    """A row belongs to its cheapest cluster alone, so its pull is just a label."""

    is_crisp = True

    def pull(
        self, sweep: Sweep, cost: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        labels, lowest = rules.nearest(sweep, cost)
        return labels, sums.dots(sweep, lowest, weights)

    def shares(self, sweep: Sweep, cost: np.ndarray) -> np.ndarray:
        return rules.one_hot(sweep, self.labels(sweep, cost), len(cost))


class Fuzzy(Membership):
    """The memberships u that minimise the sum of u**m * cost."""

    def pull(
        self, sweep: Sweep, cost: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return rules.fuzzy_pull(sweep, cost, self.m, weights)

    def shares(self, sweep: Sweep, cost: np.ndarray) -> np.ndarray:
        return rules.memberships(sweep, cost, self.m)

    def attributes(self) -> dict[str, Any]:
        return {"m_": self.m}
