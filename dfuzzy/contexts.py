"""Fuzzy sets that turn a variable into a context for `ConditionalCMeans`.

Each takes a NumPy, Dask, xarray or pandas object and gives one of the same kind, lazy if it was.
A missing value is outside every set.
"""

import math
from typing import Any

import numpy as np


def trapezoidal(x: Any, start: float, low: float, high: float, end: float) -> Any:
    """1 from `low` to `high`, falling in a straight line to 0 at `start` and at `end`.

    Equal neighbours give a crisp edge, and infinite ones an open end.

    >>> trapezoidal(np.array([5, 15, 99, np.nan]), 10, 20, np.inf, np.inf)
    array([0. , 0.5, 1. , 0. ])
    """
    if not start <= low <= high <= end:
        raise ValueError(f"a fuzzy set's corners must ascend, got {(start, low, high, end)}")
    x = _as_floats(x)
    return np.fmax(np.minimum(_ramp(x, start, low), _ramp(-x, -end, -high)), 0.0)


def triangular(x: Any, start: float, peak: float, end: float) -> Any:
    """1 at `peak`, falling in a straight line to 0 at `start` and at `end`."""
    return trapezoidal(x, start, peak, peak, end)


def gaussian(x: Any, mean: float, deviation: float) -> Any:
    """`exp(-((x - mean) / deviation)**2 / 2)`."""
    if not (0 < deviation < math.inf and math.isfinite(mean)):
        raise ValueError(
            f"a fuzzy set needs a mean and a positive deviation, got {mean, deviation}"
        )
    return np.fmax(np.exp(-(((_as_floats(x) - mean) / deviation) ** 2) / 2), 0.0)


def _as_floats(x: Any) -> Any:
    return x.astype(float) if hasattr(x, "astype") else np.asarray(x, float)


def _ramp(x: Any, zero: float, one: float) -> Any:
    if zero == -math.inf:
        return (x >= zero) * 1.0
    return (x >= one) * 1.0 if zero == one else np.minimum((x - zero) / (one - zero), 1.0)
