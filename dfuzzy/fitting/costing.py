"""A model's costs in a sweep, computed once for all the jobs that only read them."""

import weakref
from typing import Any

import numpy as np

from dfuzzy.fitting.rule import MeanRule, Rule
from dfuzzy.kernels import costs
from dfuzzy.kernels.nearest import has_short_cut, nearest_centers
from dfuzzy.kernels.rules import Nearest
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

    def ranking(self, places: int) -> Nearest | None:
        """Each row's nearest centres, in k-means with so many that this beats every cost."""
        sweep, rule = self._sweep, self._rule
        is_k_means = isinstance(rule, MeanRule) and rule.is_k_means
        if not (is_k_means and has_short_cut(sweep, self._state, places)):
            return None
        if len(self._known.get("ranking", [()])[0]) < places:
            self._known["ranking"] = nearest_centers(sweep, self._state, places)
        return Nearest(*(lines[:places] for lines in self._known["ranking"]))

    def assigned(self, places: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Each row's label; and its costs, or those of its `ranking` if there is one."""
        if ranking := self.ranking(places):
            return ranking.labels[:1], ranking.cost
        if "labels" not in self._known:
            self._known["labels"] = self._rule.membership.labels(self._sweep, self.costs())
        return self._known["labels"], self.costs()
