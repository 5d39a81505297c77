"""The rows of each cluster that lie nearest its centre."""

from dataclasses import dataclass

import numpy as np

from dfuzzy.fitting.costing import Costing
from dfuzzy.fitting.rule import Rule
from dfuzzy.kernels.best import best_rows
from dfuzzy.kernels.sweep import Block, Sweep
from dfuzzy.runtime.jobs import Job, Sums


@dataclass(frozen=True)
class Representatives(Job):
    """For each cluster's best `count` rows: `cluster`, `cost`, `position` and the named columns.

    They come by cluster and then by cost, which within a cluster rises with the distance.
    """

    rule: Rule
    state: np.ndarray
    count: int
    columns: tuple[str, ...] = ()
    as_distances: bool = False  # in place of the costs

    @property
    def scratch_lines(self) -> int:
        return len(self.state)

    def bind(self, sweep: Sweep) -> Sums:
        rule, n_clusters = self.rule, len(self.state)
        labels, cost = Costing(sweep, rule, self.state).assigned()
        labelled, is_own = rule.labelled_rows(sweep, cost), len(cost) < n_clusters
        if self.as_distances:
            cost = rule.as_distances(sweep, cost) if is_own else rule.distances(sweep, self.state)
        count = max(min(self.count, sweep.n_rows), 1)
        lows, rows = best_rows(sweep, labels, cost, labelled, (n_clusters, count))
        return {"cost": lows, "rows": rows}

    def finish(self, block: Block, sums: Sums) -> Sums:
        kept = np.nonzero(sums["rows"] >= 0)
        rows = sums["rows"][kept]
        found = {"cluster": kept[0], "cost": sums["cost"][kept], "position": block.positions(rows)}
        return found | {name: block.columns[name][rows] for name in self.columns}

    def merge(self, first: Sums, second: Sums) -> Sums:
        both = {name: np.concatenate([first[name], second[name]]) for name in first}
        order = np.lexsort((both["position"], both["cost"], both["cluster"]))
        order = order[ranks(both["cluster"][order]) < self.count]
        return {name: x[order] for name, x in both.items()}


def ranks(clusters: np.ndarray) -> np.ndarray:
    """Each entry's place among its equals, in a sorted array."""
    return np.arange(len(clusters)) - clusters.searchsorted(clusters)
