"""Optima that are of no use: how to tell each, and what to do about it."""

from functools import cache, cached_property

import numpy as np

from dfuzzy.fitting import noise
from dfuzzy.fitting.fitted import Diagnostic, Fitted
from dfuzzy.fitting.policy import CROWD, FEW_ROWS
from dfuzzy.fitting.samples import Overview, ScaledSample
from dfuzzy.fitting.seeding import nearest_gaps, squared_gaps, strips
from dfuzzy.kernels import rules, sums

# Causes that lie in the data. The others say that the iteration went wrong.
IN_THE_DATA = ("outliers", "nodata", "scale", "covariance", "one_mode")

_MERGED = 0.05  # of the smaller radius, as a gap between clusters; no sample could tell it from 0
_NEARLY_ALL = 0.99  # of the variance: ten times the deviation of all the other features
_MOST = 0.9  # of a cluster, which also takes in the few real rows next to a fill value


class DataWarning(UserWarning):
    """The fit is an optimum, but something in the data makes it of little use."""


class Partition:
    """The rows of a sample, by default the coreset, by their nearest centre."""

    def __init__(self, overview: Overview, fitted: Fitted, rows: ScaledSample | None = None):
        self.overview, self.fitted, self.rows = overview, fitted, rows or overview.coreset
        self.centers = fitted.state[:, : len(overview.mean)]

    @cached_property
    def _nearest(self) -> rules.Nearest:
        """Found only if some symptom calls for it: with many clusters it costs about a pass."""
        return self.rows.nearest(self.centers)

    @property
    def labels(self) -> np.ndarray:
        """Each row's cluster."""
        return self._nearest.labels

    @property
    def cost(self) -> np.ndarray:
        """Each row's squared distance from its centre."""
        return self._nearest.cost

    @cached_property
    def weights(self) -> np.ndarray:
        """The rows' weights, and 0 for noise."""
        return np.asarray(
            self.rows.weights * (self.cost <= (self.fitted.rule.noise or np.inf) ** 2)
        )

    @cached_property
    def mass(self) -> np.ndarray:
        """Each cluster's weight."""
        return self.sums(1)

    @cached_property
    def radii(self) -> np.ndarray:
        """Each cluster's robust radius."""
        return noise.radii(self.labels, self.cost, self.weights, len(self.centers))

    def sums(self, values: np.ndarray | float) -> np.ndarray:
        """Each cluster's weighted sum."""
        return np.bincount(self.labels, self.weights * values, len(self.centers))

    def outlying(self) -> np.ndarray:
        """Which clusters are a few rows, beyond the reach of all the others."""
        sizes = self.fitted.sizes
        # Among millions of rows, a few are more than a handful.
        is_few = (sizes > 0) & (sizes < max(FEW_ROWS, sizes.mean() / FEW_ROWS**3))
        if not is_few.any() or (len(sizes) > CROWD and sizes.mean() < FEW_ROWS):
            return np.zeros(len(sizes), bool)
        is_few &= self.mass * FEW_ROWS < self.mass.mean()
        if is_few.any():
            groups = self.centers[~is_few]
            reach = noise.reach(self.overview, groups, self.radii[~is_few].max())
            is_few[is_few] = nearest_gaps(self.centers[is_few], groups) > reach**2
        # The tails of any data take a few clusters out of thousands, which hardly misses them.
        return np.asarray(is_few & (is_few.sum() * CROWD >= len(sizes)))


def unfinished(fitted: Fitted, max_iter: int, tol: float) -> list[Diagnostic]:
    """A fit that `max_iter` cut short."""
    message = (
        f"the fit did not converge in max_iter={max_iter} iterations; raise max_iter or tol, or "
        "ask for fewer clusters if the data has little structure"
    )
    return [Diagnostic("max_iter", message)] if tol and not fitted.converged else []


def in_the_data(partition: Partition, outlier_remedy: str) -> list[Diagnostic]:
    """Fill values or outliers that took a cluster, or else a feature that drowns the others."""
    found, explained = [], np.zeros(len(partition.centers), bool)
    if fill := _fill_value(partition):
        explained, value = fill
        message = (
            f"{_clusters(explained)} nearly only the value {value:g}, which is the data's "
            f"extreme; if that marks missing data, set nodata={value:.9g}"
        )
        found.append(Diagnostic("nodata", message))
    if (outlying := partition.outlying() & ~explained).any():
        count = partition.fitted.sizes[outlying].sum()
        message = (
            f"{_clusters(outlying)} only {count:,} distant row{'s' * int(count > 1)}; if "
            f"{'they are outliers' if count > 1 else 'that is an outlier'}, {outlier_remedy}"
        )
        found.append(Diagnostic("outliers", message))
    return found or _dominant_feature(partition)


def collapse(partition: Partition) -> str | None:
    """How the clusters of a soft model fail to be distinct, if they do."""
    fitted = partition.fitted
    if fitted.n_clusters == 1 or fitted.rule.membership.is_crisp:
        return None
    if pairs := _merged_pairs(partition):
        listed = ", ".join(f"{i} and {j}" for i, j in pairs[:4]) + ", ..." * (len(pairs) > 4)
        return f"the centres of clusters {listed} merged"
    if not fitted.sizes.all():
        return f"no row has the label of cluster {fitted.sizes.argmin()}"
    sweep = partition.rows.sweep()
    shares = fitted.rule.shares(sweep, fitted.rule.costs(sweep, fitted.state))
    squares = sums.dots(sweep, rules.product(sweep, shares, sweep.weights), shares)
    sweep.run()
    vagueness = 1 - squares.sum() / partition.rows.sample.weights.sum()
    is_uniform = vagueness > _NEARLY_ALL * (1 - 1 / fitted.n_clusters)
    return "the memberships are nearly uniform" if is_uniform else None


def thin_covariances(
    fitted: Fitted, remedy: str, is_flat: np.ndarray | bool = False
) -> list[Diagnostic]:
    """Clusters with too few rows to span the features, or small ones that fail to by chance."""
    n_features = fitted.schema.n_features
    thin = (fitted.sizes > 0) & (fitted.sizes <= n_features * np.where(is_flat, FEW_ROWS, 1))
    message = (
        f"{_clusters(thin)} too few rows for a covariance of {n_features} features; use fewer "
        f"clusters or features, or {remedy}"
    )
    return [Diagnostic("covariance", message)] if thin.any() else []


def _clusters(which: np.ndarray) -> str:
    numbers = np.flatnonzero(which).tolist()
    listed = ", ".join(map(str, numbers[:4])) + ", ..." * (len(numbers) > 4)
    return f"cluster {listed} has" if len(numbers) == 1 else f"clusters {listed} have"


def _merged_pairs(partition: Partition) -> list[tuple[int, int]]:
    """By whole states, since clusters that cross share a centre but not a shape."""
    state, pairs = partition.fitted.state, []
    for strip in strips(len(state)):
        first = strip.start
        radii = np.minimum(partition.radii[strip, None], partition.radii)
        close = np.argwhere(squared_gaps(state[strip], state) <= (_MERGED * radii) ** 2)
        pairs += [(first + int(i), int(j)) for i, j in close if first + i < j]
    return pairs


def _fill_value(partition: Partition) -> tuple[np.ndarray, float] | None:
    """The clusters that sit on an extreme value, and that value.

    Zeros and flags are extremes too, so the other rows must take many values, and either all
    features must be at that value or it must lie farther from the rest than they spread.
    """
    rows, n_features = partition.rows, partition.overview.n_features
    if rows.preparation.by_row or rows.preparation.unit_rows or len(partition.centers) == 1:
        return None
    points = rows.points[:, :n_features]
    values = rows.sample.block.values[:, :n_features]

    @cache
    def filled_with(value: float) -> np.ndarray:
        return np.asarray(partition.sums((values == value).all(axis=1)) > _MOST * partition.mass)

    for extremes in (points.min(axis=0), points.max(axis=0)):
        at = points == extremes
        for j in np.flatnonzero(np.count_nonzero(at, axis=0) > 1)[: FEW_ROWS**2]:
            if not (on_it := partition.sums(at[:, j]) > _MOST * partition.mass).any():
                continue
            others, value = np.unique(points[~at[:, j], j]), values[at[:, j].argmax(), j]
            if len(others) < FEW_ROWS:
                continue
            if np.abs(others - extremes[j]).min() <= np.ptp(others):
                on_it &= filled_with(value)
                on_it &= on_it.any() and partition.sums(at.all(axis=1)) > _MOST * partition.mass
            if on_it.any():
                return on_it, float(value)
    return None


def _dominant_feature(partition: Partition) -> list[Diagnostic]:
    """It must dominate within the clusters too, or it is only where the groups lie apart."""
    fitted, n_features = partition.fitted, partition.overview.n_features
    variance = partition.overview.variance[:n_features]
    top = int(variance.argmax())
    has_shapes = fitted.rule.state_width(n_features) > len(partition.overview.mean)
    is_scaled = fitted.treatment.scale or fitted.treatment.metric == "cosine"
    if is_scaled or has_shapes or np.count_nonzero(variance) < 2:
        return []
    if variance[top] < _NEARLY_ALL * variance.sum():
        return []
    offsets = partition.rows.points[:, top] - partition.centers[partition.labels, top]
    if partition.weights @ offsets**2 <= _MOST * (partition.weights @ partition.cost):
        return []
    message = (
        f"the feature {fitted.schema.labels[top]!r} has {variance[top] / variance.sum():.1%} of "
        'the variance, so the others hardly count; if they should, set scale="standard"'
    )
    return [Diagnostic("scale", message)]
