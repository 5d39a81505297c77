"""Steps for embeddings: reading half precision, which numba lacks, and scaling rows to length 1."""

import math
from typing import Any

import numpy as np

from dfuzzy.kernels.jit import inlined
from dfuzzy.kernels.program import Program, step
from dfuzzy.kernels.simd import Array, filled, fma, lanes, load, sqrt, store, where


@step
def normalize_rows(tile: Array) -> None:
    """Scale each row to length 1. A row of zeros has no direction, and becomes all gaps."""
    for r in range(0, tile.shape[1], lanes(tile)):
        size = squares = filled(tile, 0)
        for j in range(tile.shape[0]):
            x = abs(load(tile, j, r))
            size = max(where(x < math.inf, x, 0), size)
        # In units of the largest value no square overflows or vanishes. Infinities stay, to be
        # reported.
        unit = where(1 / size < math.inf, 1 / size, 1)
        for j in range(tile.shape[0]):
            z = load(tile, j, r) * unit
            squares = where(abs(z) < math.inf, fma(z, z, squares), squares)
        factor = where(squares > 0, unit / sqrt(squares), math.nan)
        for j in range(tile.shape[0]):
            x = load(tile, j, r)
            store(tile, j, r, where(abs(x) == math.inf, x, x * factor))


@inlined
def _widen(halves: Array, singles: Array) -> None:
    """By whole numbers alone: not every processor converts halves, and subnormals are slow."""
    for k in range(len(halves)):
        size = np.uint32(halves[k] & 0x7FFF)
        normal = np.uint32((size << 13) + (224 << 23 if size >= 0x7C00 else 112 << 23))
        tiny = np.float32(np.float32(np.int32(size)) * np.float32(2.0**-24)).view(np.uint32)
        singles[k] = (tiny if size < 0x400 else normal) | np.uint32((halves[k] & 0x8000) << 16)


@step
def _widen_rows(rows: Array, span: Array, out: Array, own_span: Array) -> None:
    own_span[1] = span[1]
    for r in range(span[1]):
        _widen(rows[span[0] + r], out[r])


@step
def _widen_columns(columns: Array, span: Array, out: Array, own_span: Array) -> None:
    own_span[1] = span[1]
    for j in range(columns.shape[0]):
        _widen(columns[j, span[0] : span[0] + span[1]], out[j])


def widened_tiles(program: Program, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For a block of float16: rows of float32 that hold the current tile, and their span."""
    own_span = np.zeros(2, np.int64)
    by_column = rows.flags.f_contiguous or rows.strides[0] == rows.itemsize < rows.strides[1]
    bits: Any = (rows.T if by_column else np.ascontiguousarray(rows)).view(np.uint16)
    bits.flags.writeable = False  # one compiled form serves both kinds of array
    shape = program.width, rows.shape[1]
    out = np.zeros(shape[::-1] if by_column else shape, np.uint32)
    program.add(_widen_columns if by_column else _widen_rows, bits, program.span, out, own_span)
    return out.view(np.float32).T if by_column else out.view(np.float32), own_span
