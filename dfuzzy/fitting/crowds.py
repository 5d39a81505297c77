"""Seeds for hundreds of clusters or more, where one centre at a time would take too long.

Centres are drawn in batches that double, and each row lists its nearest. Each round then moves
rows among those, and moves all the centres that would gain more elsewhere than they are missed.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dfuzzy.fitting.policy import CROWD, SAMPLE_STEPS
from dfuzzy.fitting.samples import ScaledSample
from dfuzzy.fitting.seeding import Minimum, Seeder
from dfuzzy.kernels import nearest, rules, splits, transfers
from dfuzzy.kernels.sweep import Block, Sweep
from dfuzzy.runtime.threads import map_slices

_LISTED = 8  # centres for each row; in few features, fewer are its neighbours
# Gains, relative to the cost, that end the rounds and the moves within one. Going on to a third
# of these lowered the inertia of real vectors by up to 1%, for up to a third more time.
_ROUND_GAIN, _MOVE_GAIN = 1e-2, 1e-3
_GROUP_GAIN = 0.5  # of a cluster's cost; swaps that gain so much each are parting distinct groups


def seeder_for(rows: ScaledSample, n_clusters: int, noise: float | None = None) -> Seeder:
    """The seeder that suits so many clusters."""
    return (CrowdSeeder if n_clusters > CROWD and not noise else Seeder).on(rows, n_clusters, noise)


class CrowdSeeder(Seeder):
    """A `Seeder` that works on all the clusters at once, on all threads, without noise."""

    def __init__(
        self, points: np.ndarray, weights: np.ndarray, n_clusters: int, noise: None = None
    ) -> None:
        super().__init__(np.ascontiguousarray(points), np.array(weights, float), n_clusters, noise)
        self._rows, self._places = Block(self.points), min(points.shape[1] + 2, _LISTED)

    def plus_plus(self, rng: np.random.Generator, by_distance: bool = True) -> np.ndarray:
        """k-means++ in batches, or rows by weight alone; fewer than asked if no more differ."""
        lowest = np.full(len(self.points), np.inf)
        chances, chosen = self.weights, np.empty(0, np.intp)
        while (left := self.n_clusters - len(chosen)) and (n_rows := np.count_nonzero(chances)):
            size = min(max(len(chosen), math.isqrt(self.n_clusters)), left, int(n_rows))
            rows = np.argpartition(-chances / rng.exponential(size=len(chances)), size - 1)[:size]
            first = {self.points[row].tobytes(): row for row in np.sort(rows)}  # of any repeats
            chosen = np.r_[chosen, (rows := np.array(list(first.values())))]
            if len(chosen) < self.n_clusters:
                lowest = np.minimum(lowest, self._near(self.points[rows], 1).cost[:, 0])
                chances = self.weights * (lowest if by_distance else lowest > 0)
        return self.points[chosen].astype(np.float64)

    def search(self, centers: np.ndarray, rng: np.random.Generator) -> list[Minimum]:
        """The one minimum that rounds of moves lead to. Among so many, rivals differ little."""
        best = clusters = self._settled(centers)
        for turn in range(SAMPLE_STEPS):
            centers, moved = clusters.swapped(rng)
            lists = None  # at first all centres go far, from rows to means; later only these
            if turn:
                if not len(moved):
                    break
                places = self._places // 2
                near = moved[self._near(centers[moved], min(places, len(moved))).labels]
                lists = np.c_[clusters.closest(self._places - places + 1), near]
            clusters = self._settled(centers, lists)
            gain, best = best.cost - clusters.cost, min(best, clusters, key=lambda x: x.cost)
            if gain <= min(_ROUND_GAIN, _GROUP_GAIN * len(moved) / 2 / len(centers)) * best.cost:
                break
        return [(best.centers.astype(np.float64), best.cost)]

    def lloyd(self, centers: np.ndarray) -> Minimum:
        """One round that moves rows, but swaps no centres."""
        clusters = self._settled(centers)
        return clusters.centers.astype(np.float64), clusters.cost

    def least_losses(self, centers: np.ndarray) -> np.ndarray:
        labels, cost = self._near(centers, 2)
        return np.bincount(labels[:, 0], self.weights * np.ptp(cost, axis=1), len(centers)) / 4

    def _settled(self, centers: np.ndarray, lists: np.ndarray | None = None) -> "_Clusters":
        lists = self._near(centers, self._places).labels if lists is None else lists
        clusters = _Clusters(self.points, self.weights, centers, lists)
        clusters.settle()
        return clusters

    def _near(self, centers: np.ndarray, places: int) -> rules.Nearest:
        """As (rows, places)."""
        shape = len(self.points), places
        found = rules.Nearest(np.empty(shape, np.int32), np.empty(shape, self.points.dtype))

        def fill(part: Block, rows: slice) -> None:
            sweep = Sweep(part, self._as_is)
            if places == 1:
                buffers = nearest.nearest_center(sweep, centers)
            else:
                buffers = nearest.near_centers(sweep, centers, places)
            for buffer, out in zip(buffers, found, strict=True):
                sweep.collect(buffer, out[rows].T)
            sweep.run()

        map_slices(self._rows, fill, effort=places)
        return found


class _Clusters:
    """A partition of the rows, in which each may move among the clusters on its list."""

    def __init__(
        self, points: np.ndarray, weights: np.ndarray, centers: np.ndarray, lists: np.ndarray
    ) -> None:
        self._points, self._weights, self._lists = points, weights, lists
        self.centers, self._mass = centers.astype(points.dtype, "C"), np.zeros(len(centers))
        self._labels, self._rivals = np.empty((2, len(points)), np.int32)
        self._squares = np.empty((len(points), lists.shape[1] + 2), points.dtype)
        self.cost = math.inf

    def settle(self) -> None:
        """Move rows until that gains little. Threads find them; they then move in their order."""
        points, weights, labels, lists = self._points, self._weights, self._labels, self._lists
        centers, mass, squares, rivals = self.centers, self._mass, self._squares, self._rivals
        has_moved, wants = np.ones(len(centers), bool), np.empty(len(points), bool)
        self._by_rows(lambda s: transfers.choose_listed(points[s], lists[s], centers, labels[s]))
        self._by_clusters(
            lambda s: transfers.set_means(points, weights, labels, s.start, centers[s], mass[s])
        )

        def find(s: slice) -> None:
            given = points[s], weights[s], labels[s], lists[s], centers, mass, has_moved
            transfers.find_rivals(*given, squares[s], rivals[s], wants[s])

        gain = math.inf
        for _ in range(SAMPLE_STEPS):
            self._by_rows(find)
            self.cost = float((weights * squares[:, -2]).sum())
            if gain <= _MOVE_GAIN * self.cost:
                break
            moving = np.flatnonzero(wants), rivals, centers, mass, has_moved
            gain = transfers.transfer(points, weights, labels, *moving)

    def closest(self, places: int) -> np.ndarray:
        """The best part of each row's list."""
        squares = np.where(self._lists == self._labels[:, None], -1, self._squares[:, :-2])
        return np.take_along_axis(self._lists, squares.argsort(axis=1)[:, :places], axis=1)

    def swapped(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The centres, once those missed least have split those that gain most; and which moved."""
        (gains, halves), (losses, heirs) = self._splits(rng), self._removals()
        centers, is_busy = self.centers.copy(), np.zeros(len(gains), bool)
        takers = (i for i in np.argsort(-gains, kind="stable") if not is_busy[i])
        for donor in np.argsort(losses, kind="stable"):
            # Two centres in one group are each missed little, but only one of them may go.
            if not (is_busy[donor] or is_busy[heirs[donor]]):
                is_busy[donor] = is_busy[heirs[donor]] = True
                if (taker := next(takers, None)) is None or gains[taker] <= losses[donor]:
                    break
                centers[donor], centers[taker] = halves[taker]
                is_busy[taker] = True
        return centers, np.flatnonzero((centers != self.centers).any(axis=1)).astype(np.int32)

    def _splits(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """What each cluster gains from a cut in two, and the (clusters, 2, features) halves."""
        count, weights = len(self.centers), self._weights
        drawn = weights * self._squares[:, -2] / rng.exponential(size=len(weights))
        order = np.argsort(self._labels + 0.5 / (1 + drawn / (drawn.mean() or 1)))
        ends = np.r_[0, np.bincount(self._labels, minlength=count).cumsum()]
        gains, halves = np.empty(count), np.repeat(self.centers, 2, axis=0)

        def halve(s: slice) -> None:
            out = halves[2 * s.start : 2 * s.stop], gains[s]
            transfers.halve(self._points, weights, order, ends[s.start : s.stop + 1], *out)

        self._by_clusters(halve)
        return gains, halves.reshape(count, 2, -1)

    def _removals(self) -> tuple[np.ndarray, np.ndarray]:
        """The cost of losing each cluster, by scattering its rows or by a merger; and its heir."""
        count, labels, mass = len(self.centers), self._labels, self._mass
        margins = self._squares[:, -1] - self._squares[:, -2].astype(float)
        scattering = np.bincount(labels, self._weights * margins, count)
        closest = np.zeros(count, np.intp)
        splits.highest_rows(labels, -margins, closest)
        heirs = np.where(mass > 0, self._rivals[closest], np.arange(count))
        joint = mass * mass[heirs] / np.maximum(mass + mass[heirs], 1e-300)
        merging = joint * ((self.centers - self.centers[heirs]) ** 2).sum(axis=1)
        return np.minimum(scattering, merging), heirs

    def _by_rows(self, work: Callable[[slice], Any]) -> None:
        map_slices(Block(self._points), lambda _, rows: work(rows), effort=_LISTED)

    def _by_clusters(self, work: Callable[[slice], Any]) -> None:
        count, effort = len(self.centers), len(self._points) // len(self.centers)
        map_slices(Block(self.centers), lambda _, s: work(slice(*s.indices(count))), effort=effort)
