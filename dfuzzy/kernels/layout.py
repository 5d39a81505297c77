"""Steps that move rows between a block and a tile.

A tile is feature-major: `tile[j, r]` is feature j of row r, so that lanes run across rows. Past
the block's last row, values and weights are zero.
"""

from dfuzzy.kernels.jit import inlined
from dfuzzy.kernels.program import step
from dfuzzy.kernels.shuffles import load_as, load_four_columns
from dfuzzy.kernels.simd import Array, Vector, element, lanes, load, store

_NARROW = 32  # features; a tile of wider rows would not stay in the cache between its columns


@inlined
def _four(array: Array, line: int, at: tuple[int, int, int, int]) -> tuple[float, ...]:
    a, b = element(array, line, at[0]), element(array, line, at[1])
    return a, b, element(array, line, at[2]), element(array, line, at[3])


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
    start, n_features, last = span[0], tile.shape[0], tile.shape[0] - 1
    panel = tile.shape[1] if n_features <= _NARROW else 2 * lanes(tile)
    # With under four features a load runs into the next rows, which the last three lack.
    whole = span[1] if n_features >= 4 else max(0, min(span[1], rows.shape[0] - 3 - start))
    whole -= whole % lanes(tile)
    for top in range(0, whole, panel):
        for first in range(0, n_features, 4):
            j = max(0, min(first, n_features - 4))
            # Surplus columns go to the last line first, and the real one then replaces them.
            j1, j2, j3 = min(j + 1, last), min(j + 2, last), min(j + 3, last)
            shifts = _four(affine, 0, (j, j1, j2, j3))
            factors = _four(affine, 1, (j, j1, j2, j3))
            for r in range(top, min(top + panel, whole), lanes(tile)):
                x = load_four_columns(tile, rows, start + r, j)
                store(tile, j3, r, (x[3] - shifts[3]) * factors[3])
                store(tile, j2, r, (x[2] - shifts[2]) * factors[2])
                store(tile, j1, r, (x[1] - shifts[1]) * factors[1])
                store(tile, j, r, (x[0] - shifts[0]) * factors[0])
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
