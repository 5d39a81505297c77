"""Steps that move rows between a block and a tile.

A tile is feature-major: `tile[j, r]` is feature j of row r, so that lanes run across rows. Past
the block's last row, values and weights are zero.
"""

from dfuzzy.kernels.jit import inlined
from dfuzzy.kernels.program import step
from dfuzzy.kernels.shuffles import load_as, load_four_columns
from dfuzzy.kernels.simd import Array, Vector, element, lanes, load, store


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
def read_rows(rows: Array, columns: Array, span: Array, affine: Array, tile: Array) -> None:
    """As `read_columns`, from a row-major block; `columns` is its transpose."""
    start, n_features = span[0], tile.shape[0]
    # With under four features a load runs into the next rows, which the last three lack.
    whole = span[1] if n_features >= 4 else max(0, min(span[1], rows.shape[0] - 3 - start))
    whole -= whole % lanes(tile)
    for r in range(0, whole, lanes(tile)):
        for first in range(0, n_features, 4):
            j = max(0, min(first, n_features - 4))
            a, b, c, d = load_four_columns(tile, rows, start + r, j)
            _put(tile, j, r, a, affine)
            if n_features > 1:
                _put(tile, j + 1, r, b, affine)
            if n_features > 2:
                _put(tile, j + 2, r, c, affine)
            if n_features > 3:
                _put(tile, j + 3, r, d, affine)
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
