"""k-means on a coreset: greedy k-means++, Lloyd's iteration, and a swap search."""

import math
from functools import cached_property

import numpy as np

from dfuzzy.fitting.policy import FEW_ROWS, RIVALS, ROUGH, SAMPLE_STEPS
from dfuzzy.fitting.samples import ScaledSample
from dfuzzy.kernels import costs, rules, splits, sums
from dfuzzy.kernels.sweep import WEIGHT, Block, Preparation, Sweep

_WORTHWHILE = ROUGH / 10  # a relative gain; less is far below what a coreset can resolve
_RIVALRY = 0.08  # a minimum within this of the best may win on more rows, or on another objective
_STRIP = 256

Minimum = tuple[np.ndarray, float]  # centres and their cost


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
    """k-means on a few thousand scaled rows. Its sweeps are bound once and run many times.

    With a distance for `noise`, no row costs more than its square.
    """

    def __init__(
        self, points: np.ndarray, weights: np.ndarray, n_clusters: int, noise: float | None = None
    ) -> None:
        self.points, self.weights, self.n_clusters = points, weights, n_clusters
        self._cap = min((noise or math.inf) ** 2, float(np.finfo(points.dtype).max))
        self._n_labels = n_clusters + bool(noise)
        self._as_is = Preparation.as_is(points.dtype, points.shape[1])
        self._rivalry = min(_RIVALRY, 1 / n_clusters)

    @classmethod
    def on(cls, rows: ScaledSample, n_clusters: int, noise: float | None = None) -> "Seeder":
        """For a sample; for its complete rows alone, if there are enough."""
        points, weights, observed = rows.points, rows.weights, rows.observed
        if observed is not None:
            whole = observed.all(axis=1)
            enough = max(FEW_ROWS * n_clusters, len(points) / FEW_ROWS)
            if len(np.unique(points[whole], axis=0)) >= enough:
                points, weights = points[whole], weights[whole]
            else:
                weights = weights * observed.mean(axis=1) ** 2
        return cls(points, weights, n_clusters, noise)

    def plus_plus(self, rng: np.random.Generator, by_distance: bool = True) -> np.ndarray:
        """Greedy k-means++, or rows by weight alone; fewer than asked if no more are distinct."""
        lowest = np.full(len(self.points), self._cap, self.points.dtype)
        chances, chosen = self.weights, list[int]()
        while len(chosen) < self.n_clusters and chances.any():
            row, lowest = self._next_center(lowest, chances, rng, by_distance)
            chosen.append(row)
            chances = self.weights * (lowest if by_distance else lowest > 0)
        return self.points[chosen].astype(np.float64)

    def search(self, centers: np.ndarray, rng: np.random.Generator) -> list[Minimum]:
        """Local minima from these centres on: the best, then distinct ones that come close.

        Centres that are missed least move to where they gain most, while that helps.
        """
        centers, cost = self.lloyd(centers)
        minima, failures = [(centers, cost)], 0
        while cost > 0 and self._n_labels > 1 and failures < RIVALS:
            if not failures:
                moves = self._moves(centers, cost * self._rivalry, rng)
            if failures >= len(moves):
                break
            moved, moved_cost = self.lloyd(moves[failures])
            minima.append((moved, moved_cost))
            failures += 1
            if moved_cost < cost * (1 - _WORTHWHILE):
                centers, cost, failures = moved, moved_cost, 0
        return self.shortlist(minima)[:RIVALS]

    def shortlist(self, minima: list[Minimum]) -> list[Minimum]:
        """The best, then distinct ones that come close."""
        bar = min(cost for _, cost in minima) / (1 - _WORTHWHILE)
        found = [next(minimum for minimum in minima if minimum[1] <= bar)]
        best = found[0][1]
        for other, cost in sorted(minima, key=lambda minimum: minimum[1]):
            known, radius = [centers for centers, _ in found], best / self.weights.sum()
            if cost <= best * (1 + self._rivalry) and is_distinct(other, known, radius):
                found.append((other, cost))
        return found

    def lloyd(self, centers: np.ndarray) -> Minimum:
        """Lloyd's iteration, until it gains little."""
        current, means, objective = self._lloyd
        for _ in range(SAMPLE_STEPS):
            current[:], objective[:] = centers, 0
            mass, moved = means.run(centers)
            gain = mass @ ((moved - centers) ** 2).sum(axis=1)
            centers = moved
            if gain <= _WORTHWHILE * objective[0]:
                break
        return centers, float(objective[0] - gain)

    def least_losses(self, centers: np.ndarray) -> np.ndarray:
        """A cautious figure for how much the cost would rise without each centre.

        Its neighbours take over and then move, which halves the rise or so. This is half of that.
        """
        sweep, current, assigned = self._assignment
        current[:] = centers
        sweep.run()
        return np.asarray(assigned.removal_costs(self.weights)[: self.n_clusters] / 4)

    def _next_center(
        self, lowest: np.ndarray, chances: np.ndarray, rng: np.random.Generator, greedy: bool = True
    ) -> tuple[int, np.ndarray]:
        """The best of a few rows drawn by `chances`, and each row's lowest cost with it."""
        sweep, tries, cost, weights = self._tries
        ladder = chances.cumsum()
        rows = ladder.searchsorted(rng.random(len(tries)) * ladder[-1], side="right")
        tries[:] = self.points[rows]
        sweep.run()
        # Not through BLAS, whose threads can take milliseconds to wake on a busy machine.
        totals = np.einsum("tr,r->t", np.minimum(cost, lowest, out=cost), weights)
        best = first_lowest(totals) if greedy else 0
        return rows[best], cost[best].copy()

    def _moves(
        self, centers: np.ndarray, allowance: float, rng: np.random.Generator
    ) -> list[np.ndarray]:
        """New centres to try, the most promising first, less those that must lose `allowance`."""
        least_loss, assigned = self.least_losses(centers), self._assignment[2]
        loss, least_loss = 2 * least_loss, least_loss - allowance
        if least_loss.min() > np.bincount(assigned.labels, self.weights * assigned.lowest).max():
            return []  # no split gains more than its cluster costs
        gains, halves = self._splits(centers, rng)
        donors, takers = loss.argsort(kind="stable"), (-gains).argsort(kind="stable")
        pairs = [(d, t) for d in donors[:RIVALS] for t in takers[:RIVALS] if d != t]
        pairs.sort(key=lambda pair: loss[pair[0]] - gains[pair[1]])
        moves, used = [], dict[int, int]()
        for donor, taker in pairs:
            is_hopeful = gains[taker] > max(least_loss[donor], 0)
            if is_hopeful and used.get(donor, 0) < 2 > used.get(~taker, 0):
                used[donor], used[~taker] = used.get(donor, 0) + 1, used.get(~taker, 0) + 1
                moved = np.resize(centers, (self._n_labels, centers.shape[1]))
                moved[[donor, taker]] = halves[taker]
                moves.append(moved[: self.n_clusters])
        return moves

    def _splits(
        self, centers: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each label's best split in two: its gain, and the (labels, 2, features) halves."""
        labels, lowest = self._assignment[2].labels, self._assignment[2].lowest
        centers = np.resize(centers, (self._n_labels, centers.shape[1]))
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
        gains[self.n_clusters :] = 0
        if (noise := self.weights * (labels == self.n_clusters)).any():  # it may hold a group
            row, lowered = self._next_center(lowest, noise, rng)
            gains[-1], best[-1] = (self.weights * (lowest - lowered)).sum(), self.points[row]
        return gains, best

    def _two_means(
        self, centers: np.ndarray, normals: np.ndarray, through: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        planes, means = self._halving
        halves = np.repeat(centers, 2, axis=0)
        for _ in range(3):  # enough to rank the splits, which Lloyd then finishes
            planes[:, :-1], planes[:, -1] = normals, -(normals * through).sum(axis=1)
            mass, halves = means.run(halves)
            normals, through = halves[1::2] - halves[::2], (halves[1::2] + halves[::2]) / 2
        joint = mass[::2] * mass[1::2] / np.maximum(mass[::2] + mass[1::2], 1e-300)
        return joint * (normals**2).sum(axis=1), halves.reshape(len(centers), 2, -1)

    def _cost_sweep(self, n_centers: int) -> tuple[Sweep, np.ndarray, np.ndarray]:
        sweep = Sweep(self._block, self._as_is)
        centers = np.empty((n_centers, self.points.shape[1]), sweep.dtype)
        cost = costs.squared_distances(sweep, centers)
        has_noise = self._n_labels > self.n_clusters
        return sweep, centers, rules.with_line(sweep, cost, self._cap) if has_noise else cost

    @cached_property
    def _block(self) -> Block:
        return Block(np.asfortranarray(self.points), {WEIGHT: self.weights})

    @cached_property
    def _tries(self) -> tuple[Sweep, np.ndarray, np.ndarray, np.ndarray]:
        sweep, tries, cost = self._cost_sweep(2 + int(math.log(self.n_clusters)))
        return sweep, tries, sweep.collect(cost[: len(tries)]), self.weights.astype(sweep.dtype)

    @cached_property
    def _lloyd(self) -> tuple[np.ndarray, "_Means", np.ndarray]:
        sweep, centers, cost = self._cost_sweep(self.n_clusters)
        nearest = rules.nearest(sweep, cost)
        means = _Means(sweep, nearest.labels, self._n_labels)
        return centers, means, sums.dots(sweep, nearest.cost, sweep.weights)

    @cached_property
    def _assignment(self) -> tuple[Sweep, np.ndarray, Assignment]:
        sweep, centers, cost = self._cost_sweep(self.n_clusters)
        return sweep, centers, Assignment(sweep, cost)

    @cached_property
    def _halving(self) -> tuple[np.ndarray, "_Means"]:
        sweep = Sweep(self._block, self._as_is)
        planes = np.empty((self._n_labels, self.points.shape[1] + 1), sweep.dtype)
        sides = np.zeros((1, sweep.width), np.int32)
        labels = self._assignment[2].labels
        sweep.add(splits.choose_sides, sweep.values, sweep.span, labels, planes, sides)
        return planes, _Means(sweep, sides, 2 * self._n_labels)


class _Means:
    """The weight and mean of the rows with each label, afresh on every run of a sweep."""

    def __init__(self, sweep: Sweep, labels: np.ndarray, count: int) -> None:
        self._sweep = sweep
        self._sums = sums.label_mean_sums(sweep, labels, count)

    def run(self, fallback: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For as many labels as `fallback` has lines; one without rows keeps its line."""
        moment, mass = (self._sums[name][: len(fallback)] for name in ("moment", "mass"))
        moment[:] = mass[:] = 0
        self._sweep.run()
        return mass[:, 0].copy(), np.divide(moment, mass, out=fallback.copy(), where=mass > 0)


def squared_gaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The squared distance from each of one set of centres to each of another."""
    lengths = (first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1)
    return np.asarray(np.maximum(lengths - 2 * first @ second.T, 0))


def silhouette(points: np.ndarray, weights: np.ndarray, centers: np.ndarray) -> float:
    """The simplified silhouette: how much nearer rows are to their centre than to the next."""
    if len(centers) < 2:
        return 0.0
    own, other = np.sqrt(np.partition(squared_gaps(points, centers), 1, axis=1)[:, :2]).T
    return float(np.average(1 - own / (other + 1e-300), weights=weights))


def nearest_gaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The squared distance from each of one set of centres to the nearest of another."""
    return np.concatenate([squared_gaps(first[x], second).min(axis=1) for x in strips(len(first))])


def strips(count: int) -> list[slice]:
    """Slices of so many centres, to compare with all the others in bounded memory."""
    return [slice(first, first + _STRIP) for first in range(0, count, _STRIP)]


def is_distinct(centers: np.ndarray, known: list[np.ndarray], radius: float) -> bool:
    """Whether, beside each known set, some centre of either has no partner within half a radius.

    `radius` is the rows' mean squared distance from their centres.
    """
    gaps = (np.r_[nearest_gaps(centers, other), nearest_gaps(other, centers)] for other in known)
    return all(centers is not x for x in known) and all(x.max() > radius / 2**2 for x in gaps)


def first_lowest(values: np.ndarray) -> int:
    """The lowest value, where rounding in float32 does not decide between near ties."""
    return int((values <= values.min() + 1e-5 * abs(values.min())).argmax())
