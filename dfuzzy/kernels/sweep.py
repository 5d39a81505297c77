"""One walk over a block of rows: it loads and cleans each tile, then runs the steps added to it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dfuzzy.kernels import gaps, layout, vectors
from dfuzzy.kernels.program import Program, step
from dfuzzy.kernels.shuffles import group_for
from dfuzzy.kernels.simd import (
    CACHE_LINE,
    VECTOR_BYTES,
    Array,
    any_lane,
    filled,
    lanes,
    load,
    store,
    where,
)

WEIGHT = "sample_weight"

# Steps take up to four registers of rows at a time. An odd number of such groups keeps the lines
# of a tile from competing for the same sets of the cache.
_GROUP_BYTES = 4 * VECTOR_BYTES
_GROUPS_PER_TILE = 7
_SCRATCH_BYTES = 2**18
_FEW_STREAMS = 32  # features, each stored apart; the lines of more would evict one another


@dataclass(frozen=True)
class Block:
    """Rows as they are stored, in any numeric dtype and memory order. Never written to."""

    values: np.ndarray  # (rows, features)
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)  # (rows,) each, as weights
    # Rows come in runs of equal length; these are the runs' positions in the whole input.
    run_starts: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int64))

    @property
    def run_length(self) -> int:
        """How many rows make a run."""
        return max(1, len(self.values) // len(self.run_starts))

    def take(self, rows: np.ndarray | slice) -> "Block":
        """The rows with these indices, numbered afresh."""
        # `take` is the quicker, but it would first copy an array that is not contiguous.
        if isinstance(rows, np.ndarray) and self.values.flags.c_contiguous:
            values = self.values.take(rows, axis=0)
        else:
            values = self.values[rows]
        return Block(values, {name: x[rows] for name, x in self.columns.items()})

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """Where the given rows stand in the whole input."""
        run, offset = np.divmod(rows, self.run_length)
        return np.asarray(self.run_starts[run] + offset)


@dataclass(frozen=True)
class Preparation:
    """How stored values become the numbers that a model sees."""

    dtype: np.dtype  # float32 or float64
    shift: np.ndarray  # a model sees (x - shift) * factor
    factor: np.ndarray
    nodata: np.ndarray | None = None  # (any, features): values that mean a gap
    by_row: bool = False  # z-score each row first
    partial: bool = False  # keep rows with gaps
    has_gaps: bool = True  # False once the rows are known to be complete and finite
    unit_rows: bool = False  # scale each row to length 1, after any z-scores

    @classmethod
    def as_is(cls, dtype: np.dtype, n_features: int) -> "Preparation":
        """For complete rows that are in a model's units already."""
        return cls(dtype, np.zeros(n_features), np.ones(n_features), has_gaps=False)


def aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An uninitialised array that starts on a cache line."""
    raw = np.empty(math.prod(shape) * dtype.itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % CACHE_LINE)


@step
def _keep_valid(valid: Array, column: Array) -> None:
    for r in range(0, valid.shape[1], lanes(valid)):
        store(column, 0, r, where(load(valid, 0, r) > 0, load(column, 0, r), 0))


@step
def _flag_outside(values: Array, highest: float, flag: Array) -> None:
    outside = filled(values, 0)
    for j in range(values.shape[0]):
        for r in range(0, values.shape[1], lanes(values)):
            x = load(values, j, r)
            outside = max(where(x >= 0, where(x <= highest, 0, 1), 1), outside)
    flag[0] |= any_lane(outside > 0)


class Sweep(Program):
    """A program over a block, whose first steps fill these buffers for each tile.

    `values`: (features, width), prepared, and 0 in gaps.
    `valid`: (1, width), 1 for a usable row and 0 for a skipped row or padding.
    `weights`: (1, width), the sample weights, and 0 where `valid` is.
    `presence`: (features, width) weights of partial distances, or None if gaps are skipped.
    """

    def __init__(self, block: Block, preparation: Preparation, scratch_lines: int = 0) -> None:
        """`scratch_lines` narrows the tiles for steps that keep very many numbers per row."""
        n_rows, n_features = block.values.shape
        self.block = block
        self.dtype = preparation.dtype
        group = _GROUP_BYTES // self.dtype.itemsize
        room = _SCRATCH_BYTES // (_GROUP_BYTES * (scratch_lines + 2 * n_features)) | 1
        super().__init__(n_rows, group * min(_GROUPS_PER_TILE, room, n_rows // group + 1))
        self._columns: dict[str, np.ndarray] = {}
        self._checks: list[tuple[np.ndarray, str]] = []
        self.values = self.buffer(n_features)
        self.valid = self.buffer()
        self.presence: np.ndarray | None = None
        self._infinite = np.zeros(n_features, np.bool_)
        self._load_values(preparation)
        self.weights = self.column(WEIGHT) if WEIGHT in block.columns else self.valid

    def buffer(self, lines: int = 1) -> np.ndarray:
        """Scratch space for `lines` numbers per row of a tile, aligned for vectors."""
        return aligned((lines, self.width), self.dtype)

    def lookahead(self, n_rounds: int) -> np.ndarray:
        """For a step that walks the tile `n_rounds` times, and fetches the next one meanwhile.

        The address of the second tile, and the bytes to go on for a row, a round and a feature.
        """
        row_step, feature_step = self.block.values.strides
        pair = _GROUP_BYTES // 2 // self.dtype.itemsize  # rows that the step takes at a time
        if feature_step < row_step:
            feature_step = min(-(-feature_step * pair // n_rounds), CACHE_LINE)
            round_step = feature_step * len(self.values)
        elif len(self.values) <= _FEW_STREAMS:
            round_step = -(-row_step * pair // n_rounds)
        else:
            row_step = round_step = feature_step = 0
        second_tile = self.block.values.ctypes.data + self.width * row_step
        return np.array([second_tile, row_step, round_step, feature_step], np.int64)

    def constant(self, array: Any) -> np.ndarray:
        """`array` in the form that steps take; the array itself if it has that form."""
        ready = np.ascontiguousarray(array, self.dtype)
        return ready if ready.flags.writeable else ready.copy()

    def column(self, name: str) -> np.ndarray:
        """A buffer with one of the block's columns, and 0 in skipped rows."""
        if name not in self._columns:
            self._columns[name] = out = self.buffer()
            self._read(self.block.columns[name][:, None], self._affine(), out)
            self.add(_keep_valid, self.valid, out)
            if name == WEIGHT:
                self.require(out, f"{name} must be finite and not negative")
            else:
                self.require(out, f"{name.split('[')[0]} must lie between 0 and 1", highest=1.0)
        return self._columns[name]

    def require(self, buffer: np.ndarray, message: str, highest: float | None = None) -> None:
        """Have `run` refuse a buffer that is ever negative, not finite or above `highest`."""
        flag = np.zeros(1, np.bool_)
        self.add(_flag_outside, buffer, highest or float(np.finfo(self.dtype).max), flag)
        self._checks.append((flag, message))

    def collect(
        self, buffer: np.ndarray, out: np.ndarray | None = None, valid: np.ndarray | None = None
    ) -> np.ndarray:
        """Keep a buffer for every row, as (lines, rows). Skipped rows get NaN, or -1 in labels."""
        if out is None:
            out = np.empty((len(buffer), self.n_rows), buffer.dtype)
        blank = -1.0 if out.dtype.kind == "i" else np.nan
        valid = self.valid if valid is None else valid
        self.add(layout.write_columns, buffer, valid, blank, self.span, out)
        return out

    def run(self) -> None:
        """Run every step on every tile."""
        super().run()
        for flag, message in self._checks:
            if flag[0]:
                raise ValueError(f"{message} on every usable row; correct or clip it")
        if self._infinite.any():
            raise ValueError(
                f"X contains infinity, in feature {self._infinite.argmax()} (counting from 0); "
                "replace it with a number, or with NaN to mark it as missing"
            )

    def _affine(self, shift: Any = 0, factor: Any = 1) -> np.ndarray:
        """Shifts and factors for the steps that load, with room to read a whole group of each."""
        n_features = len(self.values)
        affine = np.zeros((2, n_features + VECTOR_BYTES // self.dtype.itemsize), self.dtype)
        affine[0, :n_features], affine[1, :n_features] = shift, factor
        return affine

    def _load_values(self, how: Preparation) -> None:
        affine = self._affine(how.shift, how.factor)
        nodata = how.nodata if how.has_gaps else None
        is_by_row = how.by_row or how.unit_rows
        needs_raw = nodata is not None or is_by_row
        first = self._affine() if needs_raw else affine
        self._read(self.block.values, first, self.values)
        if nodata is not None:
            self.add(gaps.blank_nodata, self.constant(nodata), self.values)
        if how.by_row:
            self.add(gaps.standardize_rows, self.values)
        if how.unit_rows:
            self.add(vectors.normalize_rows, self.values)
        if needs_raw:
            self.add(layout.rescale, affine, self.values)
        self.add(layout.mark_rows, self.span, self.valid)
        if how.has_gaps and how.partial:
            self.presence = self.buffer(len(self.values))
            self.add(gaps.keep_incomplete, self.values, self.valid, self._infinite, self.presence)
        elif how.has_gaps or is_by_row:  # the padding has neither z-scores nor a direction
            self.add(gaps.drop_incomplete, self.values, self.valid, self._infinite)

    def _read(self, rows: np.ndarray, affine: np.ndarray, tile: np.ndarray) -> None:
        span = self.span
        if rows.dtype.kind == "b":
            rows = rows.view(np.uint8)
        elif rows.dtype == np.float16:
            rows, span = vectors.widened_tiles(self, rows)
        elif not rows.dtype.isnative or rows.dtype.char in "eg":  # types that numba lacks
            rows = rows.astype(self.dtype)
        by_column = rows.strides[0] == rows.itemsize
        by_row = rows.strides[1] == rows.itemsize <= rows.strides[0] // rows.shape[1]
        rows = rows.view() if by_column or by_row else np.array(rows, order="C")
        rows.flags.writeable = False  # one compiled form serves both kinds of array
        if rows.strides[0] == rows.itemsize:
            self.add(layout.read_columns, rows.T, span, affine, tile)
        else:
            group = group_for(tile)
            self.add(layout.read_rows, rows, rows.T, group, span, affine, tile)
