"""Fractions as bytes."""

import numpy as np

from dfuzzy.kernels.jit import compiled
from dfuzzy.kernels.simd import Array


@compiled
def _pack(shares: Array, one: float, missing: float, out: Array) -> None:
    for r in range(len(shares)):
        out[r] = np.int32(np.rint(shares[r] * one) if shares[r] == shares[r] else missing)


def as_bytes(shares: np.ndarray, one: int, missing: int) -> np.ndarray:
    """Shares from 0 to 1 as uint8 from 0 to `one`, and `missing` for NaN."""
    out, real = np.empty(shares.shape, np.uint8), shares.dtype.type
    _pack(shares.ravel(), real(one), real(missing), out.ravel())
    return out
