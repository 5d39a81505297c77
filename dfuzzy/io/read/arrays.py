"""Unlabelled input: NumPy, Dask and zarr arrays, and whatever NumPy can convert."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from dask.base import is_dask_collection
from sklearn.utils import check_array

from dfuzzy.io.assembly import Piece, assemble, take_features
from dfuzzy.io.frames import Frame
from dfuzzy.io.read.decoding import decoded
from dfuzzy.io.request import Request, as_list, listing, locate
from dfuzzy.io.storage.chunks import lazy_blocks
from dfuzzy.io.table import Schema, Table


def read_array(X: Any, request: Request) -> Table:
    """Read an array in memory, or a Dask array."""
    if not is_dask_collection(X) and not _is_plain(X):
        X = check_array(X, ensure_all_finite=False, allow_nd=True, ensure_2d=False, input_name="X")
    return _as_table(Piece(X, *_axes(X.ndim, request)), request)


def dimension_names(array: Any) -> tuple[str, ...] | None:
    """The names of a zarr array's axes, if it names them all."""
    dims = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    return tuple(dims) if dims and all(dims) else None


def read_zarr_array(array: Any, request: Request) -> Table:
    """Read a zarr array without names. Its attributes may declare gaps; `fill_value` does not."""
    name = repr(array.path) if array.path else "the array"
    return _read_stored(array, array.chunks, name, dict(array.attrs), request)


def read_npy_file(array: Any, request: Request) -> Table:
    """Read an `NpyFile`, any part of which can be read alone."""
    return _read_stored(array, (1,) * array.ndim, array.path, {}, request)


def _read_stored(
    array: Any, chunk_shape: tuple[int, ...], name: str, attrs: Mapping[str, Any], request: Request
) -> Table:
    samples, features = _axes(array.ndim, request)
    row_bytes = math.prod(array.shape[axis] for axis in features) * array.dtype.itemsize
    data = lazy_blocks(array, chunk_shape, samples, row_bytes, request.sizing(), name)
    data, nodata = decoded(data, attrs, {"dtype": array.dtype})
    return _as_table(Piece(data, samples, features, nodata), request)


def _is_plain(X: Any) -> bool:
    is_array = type(X) in (np.ndarray, np.ma.MaskedArray)
    return is_array and X.dtype.kind in "biuf" and X.size > 0


def _axes(ndim: int, request: Request) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The sample axes and the feature axes."""
    wanted = None if request.feature_dims is None else as_list(request.feature_dims)
    if wanted and isinstance(wanted[0], str):
        if request.expected:  # fitted on labelled data
            wanted = None
        else:
            raise ValueError(
                f"feature_dims={request.feature_dims!r} is a name, but the array's axes have "
                f"only numbers; choose from {listing(range(ndim))}"
            )
    if wanted is None:
        if ndim < 2:
            raise ValueError(
                f"Expected 2D array, got {ndim}D array instead. Reshape your data to (rows, "
                "features), or pass feature_dims=() if each value is a row"
            )
        wanted = [-1]
    features = tuple(int(axis) % max(ndim, 1) for axis in wanted)
    if len(set(features)) < len(features) or any(not -ndim <= axis < ndim for axis in wanted):
        raise ValueError(
            f"feature_dims must be distinct axes from {listing(range(ndim))}, got {wanted}"
        )
    return tuple(axis for axis in range(ndim) if axis not in features), features


def _as_table(piece: Piece, request: Request) -> Table:
    samples = piece.sample_axes
    names = ("row",) if len(samples) == 1 else tuple(f"dim_{axis}" for axis in samples)
    frame = Frame(names, min(piece.feature_axes, default=len(samples)))
    table = assemble([piece], Schema(piece.width), frame, request.columns, request)
    if request.features is None or (request.expected and request.expected.names):
        return table
    return take_features(table, locate(as_list(request.features), range(piece.width), "feature"))
