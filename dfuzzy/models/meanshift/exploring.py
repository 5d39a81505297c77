"""Mean shift's search for modes on a sample: climb from unvisited rows until none is left."""

from dataclasses import replace

import numpy as np

from dfuzzy.fitting.samples import ScaledSample
from dfuzzy.fitting.sampling import Draw
from dfuzzy.fitting.seeding import squared_gaps
from dfuzzy.models.meanshift.climbing import Climber, Peaks, thinned
from dfuzzy.runtime.jobs import drive

STARTS_PER_ROUND = 64
MOST_STARTS = 16_384
PATIENCE = 2  # rounds in a row that find no new cluster
_MEMORY = 4096  # points of earlier paths that a climb can join
_CANDIDATES = 1024  # unvisited rows that are ranked for a round


class Explorer:
    """The peaks found so far, and the path that led to them.

    A row is visited if it lies within the bandwidth of the path. Keeping the path and not flags
    means that any worker can tell this of any row.
    """

    def __init__(self, climber: Climber, n_features: int, least_weight: float) -> None:
        self.climber, self.least_weight = climber, least_weight
        self.peaks = self._passed = Peaks.none(n_features)
        self.path = self.peaks.points  # a sparser trail than `_passed`
        self.n_starts = 0

    def climb(
        self, rows: ScaledSample, starts: np.ndarray, plain: bool = False
    ) -> tuple[np.ndarray, bool]:
        """Climb from some starts: the new part of the path, and whether a cluster is new."""
        h, known = self.climber.bandwidth, self.peaks
        climber = replace(self.climber, longest_leap=0) if plain else self.climber
        ascent = drive(climber.climb(starts, self._passed, self.least_weight), rows.run)
        # On a sample, a stray or two may stand for many rows without being a cluster.
        noise = 0 if rows.sample.is_complete else 2 * np.median(rows.weights)
        heavy = ascent.ends[ascent.ends.weight >= self.least_weight + noise]
        gaps = squared_gaps(heavy.points, known.points[known.weight >= self.least_weight])
        self.peaks, self._passed = known + ascent.ends, (self._passed + ascent.path)[-_MEMORY:]
        # The starts and the ends stay on the path; between them a sparser trail will do.
        trail = np.vstack([ascent.ends.points, ascent.path.points])
        trail = np.vstack([starts, trail[thinned(trail, h / 2)]])
        self.path = np.vstack([self.path, trail])
        self.n_starts += len(starts)
        return trail, bool((gaps > h**2).all(axis=1).any())

    def explore(self, rows: ScaledSample, thorough: bool = False) -> None:
        """Go on until every row is visited, or until new climbs have stopped finding clusters.

        A `thorough` search, for rows that stand for all the data, has more patience and visits
        only within half the bandwidth, because a path can pass a shallow mode by.
        """
        reach = self.climber.bandwidth / (1 + thorough)
        left, trail, fruitless = rows, self.path, 0
        while fruitless < PATIENCE * (1 + 2 * thorough) and self.n_starts < MOST_STARTS:
            if len(trail):
                left = left.subset(left.nearest(trail).cost > reach**2)
            if not len(left.sample):
                return
            trail, is_fruitful = self.climb(rows, self._starts(left, reach))
            fruitless = 0 if is_fruitful else fruitless + 1

    def resettle(self, rows: ScaledSample) -> None:
        """Climb from the peaks again, on a better summary; by plain steps if it has no noise."""
        starts = self.candidates().points
        self.peaks = self._passed = self.peaks[:0]
        if len(starts):
            self.climb(rows, starts, plain=rows.sample.is_complete)

    def candidates(self) -> Peaks:
        """The distinct peaks that may be clusters of all the rows."""
        return self.peaks.heavier_than(self.least_weight / 2).apart(self.climber.bandwidth / 4)

    def _starts(self, unvisited: ScaledSample, spacing: float) -> np.ndarray:
        """Unvisited rows far apart, from crowded places first, so that strays come last."""
        some = unvisited.redrawn(Draw(_CANDIDATES, self.n_starts))
        points = some.points.astype(np.float64)
        crowd = drive(self.climber.survey(points), some.run)[0].weight
        points = points[np.argsort(-crowd.astype(np.float32), kind="stable")]
        return np.asarray(points[thinned(points, spacing, STARTS_PER_ROUND)])
