"""Putting arrays together into a table: features side by side, and columns on the same grid."""

import collections
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.base import is_dask_collection

from dfuzzy.io import grid
from dfuzzy.io.frames import Frame
from dfuzzy.io.masking import MASK
from dfuzzy.io.request import Request, listing, locate
from dfuzzy.io.slabs import can_slab, in_slabs
from dfuzzy.io.storage.guards import guarded
from dfuzzy.io.table import Schema, Table

MAX_FEATURES = 100_000


@dataclass(frozen=True)
class Piece:
    """An array that gives a table some of its features."""

    data: Any  # NumPy or Dask
    sample_axes: tuple[int, ...]
    feature_axes: tuple[int, ...]
    nodata: tuple[float, ...] = ()

    @property
    def width(self) -> int:
        """How many features it has."""
        return math.prod(self.data.shape[axis] for axis in self.feature_axes)

    @property
    def features_last(self) -> bool:
        """Whether a row's features are neighbours in memory."""
        return self.data.ndim - 1 in self.feature_axes


def has_unknown_lengths(array: Any) -> bool:
    """Whether the lengths of a lazy array's chunks are yet to be counted."""
    return any(math.isnan(size) for size in array.shape)


def assemble(
    pieces: Sequence[Piece],
    schema: Schema,
    frame: Frame,
    columns: Mapping[str, Any],
    request: Request,
) -> Table:
    """Make a table of pieces with equal sample shapes. Only unknown lengths are computed."""
    pieces = [replace(piece, data=_unmasked(guarded(piece.data))) for piece in pieces]
    counted = has_unknown_lengths(pieces[0].data) and (request.needs_lengths or bool(columns))
    if counted:
        pieces = [replace(piece, data=_with_lengths(piece.data)) for piece in pieces]
    _check(pieces)
    features_first = len(pieces) > 1 or not pieces[0].features_last
    reads = 0, 0
    if any(is_dask_collection(x.data) for x in pieces) and not has_unknown_lengths(pieces[0].data):
        pieces, reads = _on_one_grid(pieces, _sizing(pieces, request))
    arrays = [_with_one_feature_axis(piece, features_first) for piece in pieces]
    values: Any = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
    nodata = _nodata(pieces, request)
    table = Table(values, features_first, schema, frame, {}, nodata, counted, *reads)
    if table.is_lazy:
        table = replace(table, values=values.rechunk({table.feature_axis: -1}))
    if request.expected and request.expected.names and schema.names:
        table = take_features(table, _matched(request.expected.names, schema.names))
    aligned = {name: aligned_column(name, column, table) for name, column in columns.items()}
    return replace(table, columns=aligned)


def _sizing(pieces: Sequence[Piece], request: Request) -> grid.Sizing:
    """The request's, with room for values that a mask or the caller will widen."""
    sizing, added = request.sizing(), 0
    for piece in pieces:
        dtype = piece.data.dtype
        if MASK in request.columns and not piece.nodata:
            dtype = np.result_type(dtype, np.float32)
        grown = request.value_bytes(dtype) if request.value_bytes else dtype.itemsize
        added += piece.width * (grown - piece.data.dtype.itemsize)
    return replace(sizing, result_bytes=sizing.result_bytes + added)


def _matched(expected: Sequence[str], names: Sequence[str]) -> list[int]:
    """Where a model's features are. Those that share a name can be told only by their order."""
    repeated = [name for name, count in collections.Counter(expected).items() if count > 1]
    if repeated and list(expected) != list(names):
        raise ValueError(
            f"the model has more than one feature {listing(repeated)}, so it takes only data with "
            "the same names in the same order; give the features distinct names, and fit again"
        )
    return locate(expected, names, "feature")


def take_features(table: Table, positions: Sequence[int]) -> Table:
    """A table with only the given features, in the given order."""
    if list(positions) == list(range(table.width)):
        return table
    names = table.schema.names and [table.schema.names[position] for position in positions]
    values: Any = np.take(table.values, positions, axis=table.feature_axis)
    return replace(
        table,
        values=values.rechunk({table.feature_axis: -1}) if table.is_lazy else values,
        schema=replace(table.schema, n_features=len(positions), names=names),
        nodata=None if table.nodata is None else table.nodata[:, positions],
    )


def _check(pieces: Sequence[Piece]) -> None:
    for piece in pieces:
        if piece.data.dtype.kind not in "biuf":
            raise ValueError(f"X must hold real numbers, got the dtype {piece.data.dtype}")
        if 0 in piece.data.shape:
            raise ValueError(f"X is empty: its shape is {piece.data.shape}")
    if not pieces[0].sample_axes:
        raise ValueError("feature_dims names every dimension; leave at least one for the samples")
    if (width := sum(piece.width for piece in pieces)) > MAX_FEATURES:
        raise ValueError(
            f"X has {width:,} features and the limit is {MAX_FEATURES:,}; "
            "check that feature_dims names the right dimensions"
        )


def _fill_mask(array: np.ndarray) -> np.ndarray:
    return np.asarray(np.ma.filled(array.astype(np.result_type(array.dtype, np.float32)), np.nan))


def _unmasked(data: Any) -> Any:
    if isinstance(data, np.ma.MaskedArray):
        return _fill_mask(data)
    if is_dask_collection(data) and isinstance(data._meta, np.ma.MaskedArray):
        return data.map_blocks(_fill_mask, meta=_fill_mask(data._meta))
    return data


def _with_lengths(array: Any) -> Any:
    # On a copy, because Dask fills the lengths in place.
    return array.copy().compute_chunk_sizes() if has_unknown_lengths(array) else array


def _on_one_grid(
    pieces: Sequence[Piece], sizing: grid.Sizing
) -> tuple[list[Piece], tuple[int, int]]:
    """The pieces in the same blocks, and a table's `read_bytes` and `slab_bytes` for them."""
    import dask.array as da

    lazy = [piece for piece in pieces if is_dask_collection(piece.data)]
    lead = lazy[0]
    row_bytes = sum(piece.width * piece.data.dtype.itemsize for piece in pieces)
    chunks = tuple(lead.data.chunks[axis] for axis in lead.sample_axes)
    # Joining persisted chunks would copy them, between workers too, in every pass.
    stays = not sizing.result_bytes and grid.is_persisted(lead.data, on_cluster=True)
    chunks = chunks if stays else grid.grouped(chunks, row_bytes, sizing)
    reads = sum(map(_read_bytes, lazy)), 0
    chunk_bytes = max(math.prod(x.data.chunksize) * x.data.itemsize for x in lazy)
    n_parts = sum(_feature_parts(piece)[1] for piece in lazy)
    if (
        n_parts > 1
        and chunk_bytes < sizing.memory_bytes  # or else the plan will refuse it
        and grid.needs_slabs(chunks, row_bytes, sizing)
        and not any(grid.is_persisted(lead.data, on_cluster) for on_cluster in (False, True))
        and all(can_slab(piece.data) for piece in lazy)
    ):
        slabs = grid.slabs(chunks, row_bytes, chunk_bytes, n_parts, sizing)
        pieces = [_in_slabs(piece, slabs, n_parts) for piece in pieces]
        chunks, reads = slabs.grid, (chunk_bytes, slabs.held_bytes)
        sizing = replace(sizing, largest_bytes=sizing.step_bytes, whole_bytes=0)
    chunks = grid.divided(chunks, row_bytes, sizing)
    # Dask's own plan for many cuts would go through larger chunks, across slabs.
    plan = {"threshold": math.inf} if reads[1] else {}

    def rechunked(piece: Piece) -> Any:
        by_axis = dict(zip(piece.sample_axes, chunks, strict=True))
        wanted = tuple(by_axis.get(axis, -1) for axis in range(piece.data.ndim))
        if is_dask_collection(piece.data):
            return piece.data.rechunk(wanted, method="tasks", **plan)
        return da.from_array(piece.data, wanted)

    return [replace(piece, data=rechunked(piece)) for piece in pieces], reads


def _read_bytes(piece: Piece) -> int:
    """A chunk's rows with all their features."""
    rows = math.prod(piece.data.chunksize[axis] for axis in piece.sample_axes)
    return int(rows * piece.width * piece.data.itemsize)


def _feature_parts(piece: Piece) -> tuple[int | None, int]:
    """The feature axis that has the most chunks, and how many."""
    counts = [(axis, piece.data.numblocks[axis]) for axis in piece.feature_axes]
    return max(counts, key=lambda pair: pair[1], default=(None, 1))


def _in_slabs(piece: Piece, slabs: grid.Slabs, n_parts: int) -> Piece:
    if not is_dask_collection(piece.data):
        return piece
    by_axis = dict(zip(piece.sample_axes, slabs.grid, strict=True))
    axis, count = _feature_parts(piece)
    if axis is not None:
        shares = np.array_split(
            piece.data.chunks[axis], math.ceil(slabs.n_readers * count / n_parts)
        )
        by_axis[axis] = tuple(int(share.sum()) for share in shares)
    chunks = tuple(by_axis.get(k, (size,)) for k, size in enumerate(piece.data.shape))
    return replace(piece, data=in_slabs(piece.data, chunks))


def _with_one_feature_axis(piece: Piece, first: bool) -> Any:
    samples, features = piece.sample_axes, piece.feature_axes
    order = features + samples if first else samples + features
    data = piece.data if order == tuple(sorted(order)) else piece.data.transpose(order)
    if len(features) == 1:
        return data
    if not features:
        return data[None]
    shape = [piece.data.shape[axis] for axis in samples]
    return data.reshape((piece.width, *shape) if first else (*shape, piece.width))


def _nodata(pieces: Sequence[Piece], request: Request) -> np.ndarray | None:
    given = () if request.nodata is None else (request.nodata,)
    depth = max(len(piece.nodata + given) for piece in pieces)
    if not depth:
        return None
    parts = []
    for piece in pieces:
        values = np.array(piece.nodata + given, np.float64)
        if piece.data.dtype.kind == "f":  # -9999.9 is another number in float32
            with np.errstate(over="ignore"):
                values = values.astype(piece.data.dtype).astype(np.float64)
        values = np.pad(values, (0, depth - len(values)), constant_values=np.nan)
        parts.append(np.repeat(values[:, None], piece.width, axis=1))
    return np.hstack(parts)


def _without_rounding_below_zero(column: np.ndarray) -> np.ndarray:
    """In float32, the cosine of a pole's latitude is -4e-8."""
    lowest = np.fmin.reduce(column, axis=None, initial=0)
    if lowest < 0 and -lowest <= 1e-7 * np.fmax.reduce(column, axis=None):
        return np.asarray(np.maximum(column, 0))
    return column


def aligned_column(name: str, column: Any, table: Table) -> Any:
    """A column broadcast to the table's samples."""
    if isinstance(column, str):
        raise ValueError(f"{name}={column!r} is a name, but X has no names; pass an array")
    if is_dask_collection(column):
        import dask.array as da

        column = da.asarray(column.values if hasattr(column, "divisions") else column)
        column = guarded(column)
        column = _with_lengths(column) if table.is_lazy else column.compute()
    else:
        column = np.asarray(_unmasked(column))
    if column.dtype.kind not in "biuf":
        column = column.astype(np.float64)
    if isinstance(column, np.ndarray) and column.dtype.kind == "f":
        column = _without_rounding_below_zero(column)
    shape = table.sample_shape
    if column.ndim == 0:
        column = column.reshape((1,) * len(shape))
    if column.ndim != len(shape) or any(
        size not in (1, wanted) for size, wanted in zip(column.shape, shape, strict=True)
    ):
        raise ValueError(f"{name} must have the samples' shape {shape}, got {column.shape}")
    if not table.is_lazy:
        return np.broadcast_to(column, shape)
    import dask.array as da

    chunks = table.on_samples(table.values.chunks)
    own = tuple(c if size > 1 else (1,) for c, size in zip(chunks, column.shape, strict=True))
    column = column.rechunk(own) if is_dask_collection(column) else da.from_array(column, own)
    return da.broadcast_to(column, shape, chunks).rechunk(chunks)
