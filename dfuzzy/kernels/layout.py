"""Steps that move rows between a block and a tile.

A tile is feature-major: `tile[j, r]` is feature j of row r, so that lanes run across rows. Past
the block's last row, values and weights are zero.
"""

import numpy as np

from dfuzzy.kernels.jit import inlined
from dfuzzy.kernels.program import step
from dfuzzy.kernels.shuffles import Group, copy_columns, load_as
from dfuzzy.kernels.simd import CACHE_LINE, Array, Vector, element, lanes, load, prefetch, store


@inlined
def _put(tile: Array, j: int, r: int, x: Vector, affine: Array) -> None:
    store(tile, j, r, (x - element(affine, 0, j)) * element(affine, 1, j))


@inlined
def _finish(tile: Array, columns: Array, span: Array, done: int, affine: Array) -> None:
    """Fill the rows that make no whole vector."""
    for r in range(done, tile.shape[1]):
        for j in range(tile.shape[0]):
            tile[j, r] = 0
            if r < span[1]:
                tile[j, r] = columns[j, span[0] + r]
                tile[j, r] = (tile[j, r] - affine[0, j]) * affine[1, j]


@step
def read_columns(columns: Array, span: Array, affine: Array, tile: Array) -> None:
    """Fill a tile with `(x - affine[0]) * affine[1]` from a feature-major block."""
    start, whole = span[0], span[1] - span[1] % lanes(tile)
    for j in range(tile.shape[0]):
        for r in range(0, whole, lanes(tile)):
            _put(tile, j, r, load_as(tile, columns, j, start + r), affine)
    _finish(tile, columns, span, whole, affine)


@step
def read_rows(
    rows: Array, columns: Array, group: Group, span: Array, affine: Array, tile: Array
) -> None:
    """As `read_columns`, from a row-major block; `columns` is its transpose."""
    start, n_features, size = span[0], tile.shape[0], len(group)
    # With fewer features than a group, a load runs into the next rows, which the last three lack.
    whole = span[1] if n_features >= size else max(0, min(span[1], rows.shape[0] - 3 - start))
    whole -= whole % lanes(tile)
    panel = tile.shape[1] if n_features <= size else 2 * lanes(tile)
    # The processor's own prefetching does not follow loads that go down the rows.
    row_step, n_groups = rows.strides[0], (n_features - 1) // size + 1
    upcoming = np.intp(rows.ctypes.data) + start * row_step + max(4096, 2 * lanes(tile) * row_step)
    share = lanes(tile) * row_step // n_groups
    for top in range(0, whole, panel):
        for first in range(0, n_features, size):
            j = max(0, min(first, n_features - size))
            for r in range(top, min(top + panel, whole), lanes(tile)):
                for offset in range(0, size * lanes(tile) * rows.itemsize, CACHE_LINE):
                    prefetch(upcoming + offset)
                upcoming += share
                copy_columns(rows, start + r, j, group, affine, tile, r)
    _finish(tile, columns, span, whole, affine)


@step
def rescale(affine: Array, tile: Array) -> None:
    """Replace a tile by `(x - affine[0]) * affine[1]`."""
    for j in range(tile.shape[0]):
        for r in range(0, tile.shape[1], lanes(tile)):
            _put(tile, j, r, load(tile, j, r), affine)


@step
def mark_rows(span: Array, valid: Array) -> None:
    """Set 1 for the tile's rows and 0 for its padding."""
    for r in range(span[1]):
        valid[0, r] = 1
    for r in range(span[1], valid.shape[1]):
        valid[0, r] = 0


@step
def write_columns(tile: Array, valid: Array, blank: float, span: Array, out: Array) -> None:
    """Copy a tile to its place in the feature-major `out`, with `blank` in skipped rows."""
    start, count = span[0], span[1]
    for j in range(tile.shape[0]):
        line = out[j, start : start + count]
        for r in range(count):
            line[r] = tile[j, r]
            line[r] = line[r] if valid[0, r] > 0 else out.dtype.type(blank)
