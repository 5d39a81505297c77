"""The sums that describe a partition: its sizes, its clusters' spreads and its validity."""

from dataclasses import dataclass

import numpy as np

from dfuzzy.fitting.costing import Costing
from dfuzzy.fitting.rule import Rule
from dfuzzy.kernels import rules, sums
from dfuzzy.kernels.program import step
from dfuzzy.kernels.simd import Array, filled, lanes, load, sqrt, store, where
from dfuzzy.kernels.sweep import Block, Sweep
from dfuzzy.runtime.jobs import Job, Sums

DETAILED = 200  # the largest clusters, which a report lists and a result describes in full
_MOMENTS = "moment", "second_moment", "moment_mass"


@step
def _silhouettes(shares: Array, squares: Array, out: Array) -> None:
    """Line 0 gets the lead y of each row's largest share, and line 1 y times its silhouette."""
    for r in range(0, shares.shape[1], lanes(shares)):
        top = second = filled(shares, 0)
        own = other = filled(shares, np.inf)
        for i in range(shares.shape[0]):
            share, square = load(shares, i, r), load(squares, i, r)
            other = min(other, where(share > top, own, square))
            own = where(share > top, square, own)
            second = max(second, min(top, share))
            top = max(top, share)
        own, other = sqrt(own), sqrt(other)
        silhouette = where(other < np.inf, (other - own) / max(own, other), 0)
        store(out, 0, r, top - second)
        store(out, 1, r, where(max(own, other) > 0, (top - second) * silhouette, 0))


@dataclass(frozen=True)
class Summary(Job):
    """Sums over the rows, with w the weights, u the shares and z the offsets from a centre.

    For each cluster: `sizes` (rows with its label), `fuzzy_sizes` (sum of w u), `squares` (w u^2),
    `mass` (w u^m), `scatter` (w u^2 |z|^2) and `cost` (w u^m |z|^2). For each cluster and feature,
    over the observed values of the rows with its label: `moment` (w x), `second_moment` (w x^2)
    and `moment_mass` (w; one column if nothing can be missing). In all: `rows` (usable ones),
    `noise` (rows), `entropy` (w times `uncertainty`) and `silhouette` (w y and w y sil).
    """

    rule: Rule
    state: np.ndarray

    @property
    def scratch_lines(self) -> int:
        # Few clusters leave the tiles as wide as in the sweeps that it shares.
        return len(self.state) if len(self.state) > DETAILED else 0

    def bind(self, sweep: Sweep) -> Sums:
        rule, n_clusters = self.rule, len(self.state)
        costing = Costing(sweep, rule, self.state)
        # In k-means, a row's two nearest centres can stand for them all.
        labels, cost = costing.assigned(places=2)
        weights, labelled = rule.weights(sweep), rule.labelled_rows(sweep, cost)
        is_ranked = len(cost) < n_clusters
        m, members = rule.membership.m, weights
        if rule.noise is not None:  # what the noise cluster leaves of a row acts as a context
            members = rules.product(sweep, weights, labelled)
            left = rules.line_sum(sweep, rule.shares_beside_noise(sweep, cost))
            weights = rules.product(sweep, weights, rules.raised(sweep, left, m))
        squares = cost if is_ranked else costing.squares()
        shares = rule.shares(sweep, cost)
        weighted = rules.product(sweep, shares, weights)
        twice = rules.product(sweep, weighted, shares)
        pull = rules.product(sweep, rules.raised(sweep, shares, m), weights)
        silhouettes = sweep.buffer(2)
        sweep.add(_silhouettes, shares, squares, silhouettes)
        values = sweep.values
        observed = sweep.valid if sweep.presence is None else rules.positive(sweep, sweep.presence)

        # By label, since the faint shares of distant rows would swamp a cluster's spread.
        def by_label(tile: np.ndarray) -> np.ndarray:
            return sums.sums_by_label(sweep, labels, members, tile, n_clusters)

        def by_cluster(lines: np.ndarray, factors: np.ndarray | None = None) -> np.ndarray:
            if is_ranked:
                own = lines[:1] if factors is None else rules.product(sweep, lines[:1], factors)
                return sums.tallies(sweep, labels, own, n_clusters)
            return (
                sums.totals(sweep, lines) if factors is None else sums.dots(sweep, lines, factors)
            )

        return {
            "rows": sums.totals(sweep, sweep.valid),
            "sizes": sums.tallies(sweep, labels, labelled, n_clusters),
            "counted": sums.totals(sweep, rule.counted_rows(sweep)),
            "fuzzy_sizes": by_cluster(weighted),
            "squares": by_cluster(twice),
            "mass": by_cluster(pull),
            "scatter": by_cluster(twice, squares),
            "cost": by_cluster(pull, squares),
            "entropy": sums.dots(sweep, rules.uncertainty(sweep, shares), weights),
            "silhouette": sums.products(sweep, weights, silhouettes)[0],
            "moment": by_label(values),
            "moment_mass": by_label(observed),
            "second_moment": by_label(rules.product(sweep, values, values)),
        }

    def finish(self, block: Block, sums: Sums) -> Sums:
        counts = {name: sums[name].astype(np.int64) for name in ("sizes", "rows")}
        noise = sums.pop("counted").astype(np.int64) - counts["sizes"].sum()
        return sums | counts | {"noise": noise}


def largest(sizes: np.ndarray, count: int) -> np.ndarray:
    """The numbers of the largest clusters, in ascending order."""
    return np.sort(np.argsort(-sizes, kind="stable")[:count])


def condensed(sums: Sums) -> Sums:
    """The sums to store. Of many clusters, the moments have a line for each of those that are
    `detailed`, and one for all the rest."""
    if len(sums["sizes"]) <= DETAILED:
        return sums
    kept = largest(sums["sizes"], DETAILED)
    is_other = np.isin(np.arange(len(sums["sizes"])), kept, invert=True)[:, None]
    lines = {x: np.vstack([sums[x][kept], sums[x].sum(axis=0, where=is_other)]) for x in _MOMENTS}
    return sums | lines | {"detailed": kept}
