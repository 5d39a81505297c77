"""Whether there is a clear gap between every two clusters."""

from typing import NamedTuple

import numpy as np

from dfuzzy.fitting import noise
from dfuzzy.fitting.diagnostics import Partition
from dfuzzy.fitting.policy import FEW_ROWS
from dfuzzy.fitting.seeding import squared_gaps

# Cutting one group in two gives 1.3 if it is Gaussian, and 1.7 if it is uniform.
CLEAR_GAP = 2.0


class Separation(NamedTuple):
    """How clear of each other the clusters stand, outliers aside."""

    least: float
    n_groups: int  # the clusters that are more than a few distant rows


def separation(partition: Partition) -> Separation:
    """The least, over all pairs of clusters, of their means' gap over their summed deviations.

    Deviations are taken along the line between the two means. The figure is discounted by what
    chance could give to small clusters, and is 0 if one has hardly any rows.
    """
    sample, centers, labels = partition.rows, partition.centers, partition.labels
    groups = np.flatnonzero(~partition.outlying())
    reach = noise.reach(partition.overview, centers[groups], partition.radii[groups].max())
    is_member = (partition.cost <= reach**2) & (partition.weights > 0)
    members = [np.flatnonzero(is_member & (labels == cluster)) for cluster in groups]
    if len(groups) < 2 or min(map(len, members)) < FEW_ROWS:
        return Separation(0.0, len(groups))
    points = sample.points
    if sample.observed is not None:
        points = np.where(sample.observed, points, centers[labels])
    shares = [sample.weights[rows] / sample.weights[rows].sum() for rows in members]
    means = np.array([share @ points[rows] for share, rows in zip(shares, members, strict=True)])
    counts = np.array([1 / (share @ share) for share in shares])
    spans, errors = np.zeros((len(means),) * 2), np.zeros(len(means))
    for cluster, (share, rows) in enumerate(zip(shares, members, strict=True)):
        offsets = points[rows] - means[cluster]
        spans[cluster] = np.sqrt(share @ (offsets @ (means - means[cluster]).T) ** 2)
        errors[cluster] = share @ (offsets**2).sum(axis=1) / counts[cluster]
    # With many features, the noise in two means is itself a gap, along which their rows part.
    gaps = np.maximum(squared_gaps(means, means) - 2 * (errors[:, None] + errors), 0)
    spans = (spans + spans.T) * (1 + 1 / np.sqrt(np.minimum.outer(counts, counts)))
    ratios = np.divide(gaps, spans, out=np.full_like(gaps, np.inf), where=spans > 0)
    return Separation(float(ratios.min()), len(groups))
