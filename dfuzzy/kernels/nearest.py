"""Each row's nearest centres, by whichever way is quickest for the shape."""

import numpy as np

from dfuzzy.kernels import boxes, rules, scanning, screening
from dfuzzy.kernels.sweep import Sweep

_MOST_BOXED = 12  # features; in more, most boxes are near every row
# Where each way was measured to repay its work on a row.
_LEAST_BOXED = 220  # centres for each feature
_LEAST_SCREENED, _LEAST_VALUES = 64, 20_000  # centres, and their values
_LEAST_FOR_A_PLACE = 32  # centres; each place has a few of them measured, one at a time


def has_short_cut(sweep: Sweep, centers: np.ndarray, places: int = 1) -> bool:
    """Whether a search for each row's few nearest centres beats measuring them all."""
    count, n_features = centers.shape
    least = max(_LEAST_SCREENED, _LEAST_VALUES / n_features)
    if n_features <= _MOST_BOXED:
        least = _LEAST_BOXED * max(n_features, 2)
    return sweep.presence is None and count >= max(least, _LEAST_FOR_A_PLACE * places)


def nearest_center(sweep: Sweep, centers: np.ndarray) -> rules.Nearest:
    """Each row's nearest centre (the first, on a tie) and its squared distance, exactly."""
    if has_short_cut(sweep, centers):
        return near_centers(sweep, centers, 1)
    return scanning.measure_all(sweep, centers)


def nearest_centers(sweep: Sweep, centers: np.ndarray, places: int) -> rules.Nearest:
    """Each complete row's nearest centres in order, and their squared distances, exactly."""
    if centers.shape[1] <= _MOST_BOXED:
        return boxes.ranked(sweep, centers, places)
    return screening.ranked(sweep, centers, places, exactly=True)


def near_centers(sweep: Sweep, centers: np.ndarray, places: int) -> rules.Nearest:
    """Several centres for each complete row: about the nearest, or for one place, exactly."""
    way = boxes if centers.shape[1] <= _MOST_BOXED else screening
    return way.ranked(sweep, centers, places)  # type: ignore[no-any-return]
