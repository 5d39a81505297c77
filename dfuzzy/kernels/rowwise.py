"""Tiles turned back to row-major, for steps whose lanes run across the features."""

import numpy as np

from dfuzzy.kernels import layout
from dfuzzy.kernels.program import step
from dfuzzy.kernels.shuffles import group_for
from dfuzzy.kernels.simd import VECTOR_BYTES, Array
from dfuzzy.kernels.sweep import Sweep, aligned


def by_rows(sweep: Sweep, tile: np.ndarray, registers: int = 1) -> np.ndarray:
    """`tile.T` in a new buffer, with zeros that fill each row up to groups of `registers`."""
    size = registers * VECTOR_BYTES // tile.itemsize
    rows = aligned((sweep.width, len(tile) + -len(tile) % size), tile.dtype)
    as_is = sweep.constant(np.repeat([[0], [1]], sweep.width + size, axis=1))
    source, span = tile.view(), np.array([0, len(tile)], np.int64)
    source.flags.writeable = False  # as blocks are, so that no other form is compiled
    sweep.add(layout.read_rows, source, source.T, group_for(rows), span, as_is, rows)
    return rows


@step
def _write_rows(rows: Array, span: Array, out: Array) -> None:
    for r in range(span[1]):
        line = out[span[0] + r]
        for j in range(len(line)):
            line[j] = rows[r, j]


def collect_rows(sweep: Sweep, tile: np.ndarray, out: np.ndarray) -> None:
    """Keep a buffer for every row, in the row-major `out`."""
    sweep.add(_write_rows, by_rows(sweep, tile), sweep.span, out)
