"""A model's costs in a sweep, computed once for all the jobs that only read them."""

import weakref
from typing import Any

import numpy as np

from dfuzzy.fitting.rule import MeanRule, Rule
from dfuzzy.kernels import costs
from dfuzzy.kernels.sweep import Sweep

_KNOWN: weakref.WeakKeyDictionary[Sweep, dict[tuple[int, int], Any]] = weakref.WeakKeyDictionary()


class Costing:
    """Adds each step when it is first asked for. Its buffers must not be overwritten."""

    def __init__(self, sweep: Sweep, rule: Rule, state: np.ndarray) -> None:
        self._sweep, self._rule, self._state = sweep, rule, state
        # The entry holds the rule and the state, so that no other takes their ids.
        entries = _KNOWN.setdefault(sweep, {})
        self._known = entries.setdefault((id(rule), id(state)), {"owners": (rule, state)})

    def costs(self) -> np.ndarray:
        """A line for each cluster."""
        if "costs" not in self._known:
            self._known["costs"] = self._rule.costs(self._sweep, self._state)
        return np.asarray(self._known["costs"])

    def squares(self) -> np.ndarray:
        """The squared Euclidean distance from each centre."""
        if type(self._rule).costs is MeanRule.costs:
            return self.costs()
        return costs.squared_distances(self._sweep, self._state[:, : len(self._sweep.values)])

    def assigned(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's label, and its costs."""
        if "labels" not in self._known:
            self._known["labels"] = self._rule.membership.labels(self._sweep, self.costs())
        return self._known["labels"], self.costs()
