"""Starting centres that find every cluster: k-means++, Lloyd, then moves out of local minima."""

import math
from functools import cached_property

import numpy as np

from dfuzzy.kernels import costs, rules, splits, sums
from dfuzzy.kernels.sweep import WEIGHT, Block, Preparation, Sweep

_PATIENCE = 4  # moves that may fail in a row
_LLOYD_STEPS = 40
_LLOYD_GAIN = 3e-4
_WORTHWHILE = 3e-4  # the relative gain for which a move is kept
_RIVALRY = 0.08  # a minimum within this of the best may win on more rows, or on another objective
_MOST_RIVALS = 4


class Assignment:
    """Each row's cheapest cluster and its two lowest costs, afresh on every run of a sweep."""

    def __init__(self, sweep: Sweep, cost: np.ndarray) -> None:
        self._n_clusters = len(cost)
        buffers = *rules.nearest(sweep, cost), rules.second_lowest(sweep, cost)
        self.labels, self.lowest, self._second = (sweep.collect(buffer)[0] for buffer in buffers)

    def removal_costs(self, weights: np.ndarray) -> np.ndarray:
        """How much the cost would rise without each cluster."""
        return np.bincount(self.labels, weights * (self._second - self.lowest), self._n_clusters)


class Seeder:
    """k-means on a few thousand scaled rows. Its sweeps are bound once and run many times."""

    def __init__(self, points: np.ndarray, weights: np.ndarray, n_clusters: int) -> None:
        self.points, self.weights, self.n_clusters = points, weights, n_clusters
        self._block = Block(np.asfortranarray(points), {WEIGHT: weights})
        self._as_is = Preparation.as_is(points.dtype, points.shape[1])
        self._rivalry = min(_RIVALRY, 1 / n_clusters)

    def at_random(self, rng: np.random.Generator) -> np.ndarray:
        """Distinct rows, drawn by weight; fewer than `n_clusters` if there are no more."""
        return self.plus_plus(rng, by_distance=False)

    def plus_plus(self, rng: np.random.Generator, by_distance: bool = True) -> np.ndarray:
        """Greedy k-means++; fewer than `n_clusters` centres if there are no more distinct rows."""
        n_tries = 2 + int(math.log(self.n_clusters)) if by_distance else 1
        sweep = Sweep(self._block, self._as_is)
        tries = np.empty((n_tries, self.points.shape[1]), sweep.dtype)
        cost = sweep.collect(costs.squared_distances(sweep, tries))
        weights = self.weights.astype(sweep.dtype)
        lowest = np.full(len(weights), np.inf, sweep.dtype)
        chances, chosen = self.weights, list[int]()
        while len(chosen) < self.n_clusters and (ladder := chances.cumsum())[-1] > 0:
            rows = ladder.searchsorted(rng.random(n_tries) * ladder[-1], side="right")
            tries[:] = self.points[rows]
            sweep.run()
            # Not through BLAS, whose threads can take milliseconds to wake on a busy machine.
            best = first_lowest(np.einsum("tr,r->t", np.minimum(cost, lowest, out=cost), weights))
            chosen.append(rows[best])
            lowest = cost[best].copy()
            chances = self.weights * (lowest if by_distance else lowest > 0)
        return self.points[chosen].astype(np.float64)

    def search(self, centers: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """Local minima from these centres on: the best, then distinct ones that come close.

        Centres that are missed least move into clusters that gain most, while that helps.
        """
        centers, cost = self.lloyd(centers)
        minima, failures = [(centers, cost)], 0
        while cost > 0 and self.n_clusters > 1 and failures < _PATIENCE:
            if not failures:
                moves = self._moves(centers, cost * self._rivalry, rng)
            if failures >= len(moves):
                break
            moved, moved_cost = self.lloyd(moves[failures])
            minima.append((moved, moved_cost))
            failures += 1
            if moved_cost < cost * (1 - _WORTHWHILE):
                centers, cost, failures = moved, moved_cost, 0
        return self.shortlist(minima, _MOST_RIVALS)

    def shortlist(self, minima: list[tuple[np.ndarray, float]], most: int) -> list[np.ndarray]:
        """Of centres with their costs, the best, then distinct ones that come close."""
        bar = min(cost for _, cost in minima) / (1 - _WORTHWHILE)
        centers, cost = next(minimum for minimum in minima if minimum[1] <= bar)
        found, radius = [centers], cost / self.weights.sum()
        for other, other_cost in sorted(minima, key=lambda minimum: minimum[1]):
            is_close = other_cost <= cost * (1 + self._rivalry)
            if is_close and is_distinct(other, found, radius):
                found.append(other)
        return found[:most]

    def lloyd(self, centers: np.ndarray) -> tuple[np.ndarray, float]:
        """Lloyd's iteration until it gains little; the centres and their cost."""
        current, means, objective = self._lloyd
        for _ in range(_LLOYD_STEPS):
            current[:], objective[:] = centers, 0
            mass, moved = means.run(centers)
            gain = mass @ ((moved - centers) ** 2).sum(axis=1)
            centers = moved
            if gain <= _LLOYD_GAIN * objective[0]:
                break
        return centers, float(objective[0] - gain)

    def removal_costs(self, centers: np.ndarray) -> np.ndarray:
        """How much the cost would rise without each centre."""
        sweep, current, assigned = self._assignment
        current[:] = centers
        sweep.run()
        return assigned.removal_costs(self.weights)

    def _moves(
        self, centers: np.ndarray, allowance: float, rng: np.random.Generator
    ) -> list[np.ndarray]:
        """New centres to try, the most promising first, less those that must lose `allowance`."""
        removal, assigned = self.removal_costs(centers), self._assignment[2]
        # Neighbours take over from a removed centre and then move, which halves its cost or so.
        # A quarter is the cautious figure for ruling a move out.
        least_loss = removal / 4 - allowance
        if least_loss.min() > np.bincount(assigned.labels, self.weights * assigned.lowest).max():
            return []  # no split gains more than its cluster costs
        gains, halves = self._splits(centers, rng)
        donors, takers = removal.argsort(kind="stable"), (-gains).argsort(kind="stable")
        pairs = [(d, t) for d in donors[:_PATIENCE] for t in takers[:_PATIENCE] if d != t]
        pairs.sort(key=lambda pair: removal[pair[0]] / 2 - gains[pair[1]])
        moves, used = [], dict[int, int]()
        for donor, taker in pairs:
            is_hopeful = gains[taker] > max(least_loss[donor], 0)
            if is_hopeful and used.get(donor, 0) < 2 > used.get(~taker, 0):
                used[donor], used[~taker] = used.get(donor, 0) + 1, used.get(~taker, 0) + 1
                moves.append(moved := centers.copy())
                moved[[donor, taker]] = halves[taker]
        return moves

    def _splits(
        self, centers: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each cluster's best split in two: its gain, and the (clusters, 2, features) halves."""
        assigned = self._assignment[2]
        labels, lowest = assigned.labels, assigned.lowest
        gains, best = np.zeros(len(centers)), np.repeat(centers[:, None], 2, axis=1)
        rows = np.zeros(len(centers), np.intp)
        # Cut through the centre, which parts two clusters that share it; then cut off the
        # farthest row, which finds a small group.
        drawn = self.weights * lowest / rng.exponential(size=len(lowest))
        for scores, reach in ((drawn, 0.0), (lowest.astype(np.float64), 0.5)):
            splits.highest_rows(labels, scores, rows)
            normals = self.points[rows] - centers
            gain, halves = self._two_means(centers, normals, centers + reach * normals)
            better = gain > gains
            gains[better], best[better] = gain[better], halves[better]
        return gains, best

    def _two_means(
        self, centers: np.ndarray, normals: np.ndarray, through: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        planes, means = self._halving
        halves = np.repeat(centers, 2, axis=0)
        for _ in range(3):
            planes[:, :-1], planes[:, -1] = normals, -(normals * through).sum(axis=1)
            mass, halves = means.run(halves)
            normals, through = halves[1::2] - halves[::2], (halves[1::2] + halves[::2]) / 2
        joint = mass[::2] * mass[1::2] / np.maximum(mass[::2] + mass[1::2], 1e-300)
        return joint * (normals**2).sum(axis=1), halves.reshape(len(centers), 2, -1)

    def _cost_sweep(self) -> tuple[Sweep, np.ndarray, np.ndarray]:
        sweep = Sweep(self._block, self._as_is)
        centers = np.empty((self.n_clusters, self.points.shape[1]), sweep.dtype)
        return sweep, centers, costs.squared_distances(sweep, centers)

    @cached_property
    def _lloyd(self) -> tuple[np.ndarray, "_Means", np.ndarray]:
        sweep, centers, cost = self._cost_sweep()
        nearest = rules.nearest(sweep, cost)
        means = _Means(sweep, nearest.labels, self.n_clusters)
        return centers, means, sums.dots(sweep, nearest.cost, sweep.weights)

    @cached_property
    def _assignment(self) -> tuple[Sweep, np.ndarray, Assignment]:
        sweep, centers, cost = self._cost_sweep()
        return sweep, centers, Assignment(sweep, cost)

    @cached_property
    def _halving(self) -> tuple[np.ndarray, "_Means"]:
        sweep = Sweep(self._block, self._as_is)
        planes = np.empty((self.n_clusters, self.points.shape[1] + 1), sweep.dtype)
        sides = np.zeros((1, sweep.width), np.int32)
        labels = self._assignment[2].labels
        sweep.add(splits.choose_sides, sweep.values, sweep.span, labels, planes, sides)
        return planes, _Means(sweep, sides, 2 * self.n_clusters)


class _Means:
    """The weight and mean of the rows with each label, afresh on every run of a sweep."""

    def __init__(self, sweep: Sweep, labels: np.ndarray, count: int) -> None:
        self._sweep = sweep
        self._sums = sums.label_mean_sums(sweep, labels, count)

    def run(self, fallback: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moment, mass = self._sums["moment"], self._sums["mass"]
        moment[:] = mass[:] = 0
        self._sweep.run()
        return mass[:, 0].copy(), np.divide(moment, mass, out=fallback.copy(), where=mass > 0)


def squared_gaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The squared distance from each of one set of centres to each of another."""
    lengths = (first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1)
    return np.asarray(np.maximum(lengths - 2 * first @ second.T, 0))


def is_distinct(centers: np.ndarray, known: list[np.ndarray], radius: float) -> bool:
    """Whether, beside each known set, some centre of either has no partner close by.

    `radius` is the rows' mean squared distance from their centres.
    """
    gaps = (squared_gaps(centers, other) for other in known)
    return all(max(x.min(axis=0).max(), x.min(axis=1).max()) > radius / 4 for x in gaps)


def first_lowest(values: np.ndarray) -> int:
    """The lowest value, where rounding does not decide between near ties."""
    return int((values <= values.min() + 1e-5 * abs(values.min())).argmax())
