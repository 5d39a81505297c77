"""How far one Gaussian fuzzy set is included in another (Nefti-Meziani and Oussalah 2007).

A set's support is taken as its mean +- 3 spreads. Arguments broadcast, and each index is taken
value by value; to score rows of several features, average over the features. All three are 0
for supports that do not meet, and none is symmetric.
"""

import numpy as np
from numpy.typing import ArrayLike


def linear_inclusion(
    mean: ArrayLike, spread: ArrayLike, outer_mean: ArrayLike, outer_spread: ArrayLike
) -> np.ndarray:
    """Id1: 1 exactly when the support lies inside the outer one, and falling in a straight line.

    >>> linear_inclusion([0, 6, 9], 1, 0, 2)
    array([1. , 0.5, 0. ])
    """
    gap, inner, outer = _supports(mean, spread, outer_mean, outer_spread)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(
            inner == 0, gap <= outer, np.clip((inner + outer - gap) / (2 * inner), 0, 1)
        )


def capped_inclusion(
    mean: ArrayLike, spread: ArrayLike, outer_mean: ArrayLike, outer_spread: ArrayLike
) -> np.ndarray:
    """Id2: `quadratic_inclusion`, but at most 1; a crisp value is inside or outside."""
    gap, inner, outer = _supports(mean, spread, outer_mean, outer_spread)
    unbounded = quadratic_inclusion(mean, spread, outer_mean, outer_spread)
    return np.where(inner == 0, gap <= outer, np.minimum(unbounded, 1))


def quadratic_inclusion(
    mean: ArrayLike, spread: ArrayLike, outer_mean: ArrayLike, outer_spread: ArrayLike
) -> np.ndarray:
    """Id3, which `InclusionCMeans` rewards. It has no upper bound, and is NaN for no spread."""
    gap, inner, outer = _supports(mean, spread, outer_mean, outer_spread)
    overlap = np.maximum((inner + outer) ** 2 - gap**2, 0)
    return np.asarray(overlap / np.where(inner > 0, 4 * inner**2, np.nan))


def _supports(*sets: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The gap between two sets' means, and their half-supports."""
    mean, spread, outer_mean, outer_spread = (np.asarray(x, np.float64) for x in sets)
    if (spread < 0).any() or (outer_spread < 0).any():
        raise ValueError("a spread must not be negative")
    return np.abs(mean - outer_mean), 3 * spread, 3 * outer_spread
