"""Columns of lists, such as embeddings: each place in the lists is a feature."""

import collections
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from dfuzzy.io.dataframes import cells
from dfuzzy.io.dataframes.parts import SAMPLE_ROWS, FileTable, Parts, meta_of, sample_of

AS_TEXT = re.compile(
    r"\[\s*-?[0-9][-+.e0-9]*[,\s][-+.,e0-9\s]+\]"
)  # as Python and NumPy print them
_PLACE = re.compile(r"\[[0-9]+\]\Z")
_SEQUENCES = (list, tuple, np.ndarray)


def is_list_type(kind: Any) -> bool:
    """Whether an Arrow type is a list of numbers."""
    from pyarrow import types

    if not (types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)):
        return False
    return bool(types.is_integer(kind.value_type) or types.is_floating(kind.value_type))


def list_columns(rows: pd.DataFrame | Parts, positions: Iterable[int]) -> list[int]:
    """Those of these columns that hold lists of numbers."""
    dtypes = list(meta_of(rows).dtypes)

    def holds_lists(position: int) -> bool:
        if isinstance(dtype := dtypes[position], pd.ArrowDtype):
            return is_list_type(dtype.pyarrow_dtype)
        return dtype == np.dtype(object) and any(map(_is_numbers, _first_filled(rows, position)))

    return list(filter(holds_lists, positions))


def column_of(feature: str) -> str:
    """The column that a feature such as "embedding[7]" came from."""
    return _PLACE.sub("", feature)


@dataclass(frozen=True)
class Lists:
    """The length and the type of a column's lists."""

    width: int
    dtype: np.dtype

    @classmethod
    def of(cls, rows: pd.DataFrame | Parts, position: int) -> "Lists":
        """From the type or the first rows. Most rows decide, so that the odd one is named."""
        column = meta_of(rows).iloc[:, position]
        if isinstance(column.dtype, pd.ArrowDtype):
            kind = column.dtype.pyarrow_dtype
            dtype = np.dtype(kind.value_type.to_pandas_dtype())
            width = getattr(kind, "list_size", 0) or _commonest(
                _first_filled(rows, position).list.len()
            )
        else:
            found = list(filter(_is_numbers, _first_filled(rows, position)))
            dtype, width = np.result_type(*set(map(_dtype_of, found))), _commonest(map(len, found))
        if not width:
            raise ValueError(
                f"the column {str(column.name)!r} has no vector in its first rows; drop the rows "
                "that have none, or name other columns with features"
            )
        if dtype.kind != "f" and _may_have_gaps(rows, column):
            dtype = np.result_type(dtype, np.float16)  # the narrowest that has NaN too
        return cls(width, dtype)

    def names(self, column: Any) -> list[str]:
        """A name for each feature."""
        return [f"{column}[{place}]" for place in range(self.width)]

    def matrix(self, column: pd.Series, source: str = "") -> np.ndarray:
        """The lists as (rows, width), with NaN for gaps. One whole Arrow array is not copied."""
        if not isinstance(column.dtype, pd.ArrowDtype):
            return self._from_objects(column, source)
        import pyarrow.compute as pc

        lists = column.array.__arrow_array__()
        lengths = pc.list_value_length(lists).fill_null(self.width).to_numpy()
        if len(odd := np.flatnonzero(lengths != self.width)):
            raise self._ragged(column, source, odd[0], f"a list of length {lengths[odd[0]]}")
        if lists.num_chunks == 1 and not lists.null_count:
            return np.asarray(self._flat(lists.chunk(0)), self.dtype)
        matrix, start = np.empty((len(column), self.width), self.dtype), 0
        for chunk in lists.chunks:
            part, start = matrix[start : start + len(chunk)], start + len(chunk)
            if chunk.null_count:
                part[...] = np.nan
                part[chunk.is_valid().to_numpy(zero_copy_only=False)] = self._flat(chunk)
            else:
                part[...] = self._flat(chunk)
        return matrix

    def _flat(self, lists: Any) -> np.ndarray:
        """The lists that are not null."""
        return np.asarray(lists.flatten().to_numpy(zero_copy_only=False).reshape(-1, self.width))

    def _from_objects(self, column: pd.Series, source: str) -> np.ndarray:
        matrix, is_gap = np.empty((len(column), self.width), self.dtype), column.isna().to_numpy()
        if is_gap.any():
            matrix[is_gap] = np.nan
        for row, cell in zip(np.flatnonzero(~is_gap), column.to_numpy()[~is_gap], strict=True):
            if not isinstance(cell, _SEQUENCES) or not getattr(cell, "ndim", 1):
                raise self._ragged(column, source, row, repr(str(cell)[:60]))
            if len(cell) != self.width:
                raise self._ragged(column, source, row, f"a list of length {len(cell)}")
            if self.dtype.kind != "f" and not np.can_cast(_dtype_of(cell), self.dtype):
                raise self._ragged(column, source, row, f"a list of {_dtype_of(cell)}")
            try:
                matrix[row] = cell
            except (TypeError, ValueError) as error:
                raise self._ragged(column, source, row, "a list of more than numbers") from error
        return matrix

    def _ragged(self, column: pd.Series, source: str, row: Any, fault: str) -> ValueError:
        return ValueError(
            f"{source}{', ' * bool(source)}row {column.index[row]}, column {str(column.name)!r}: "
            f"{fault}, among vectors of {self.width} numbers ({self.dtype}); correct it, make it "
            "null to skip the row, or name other columns with features"
        )


def joined(matrices: Sequence[np.ndarray], dtype: np.dtype) -> np.ndarray:
    """Matrices side by side."""
    if len(matrices) == 1:
        return matrices[0].astype(dtype, copy=False)
    return np.concatenate(matrices, axis=1, dtype=dtype)


def _first_filled(rows: pd.DataFrame | Parts, position: int) -> pd.Series:
    column = sample_of(rows).iloc[:, position]
    first = column.iloc[:SAMPLE_ROWS].dropna()
    return first if len(first) else column.dropna().iloc[:SAMPLE_ROWS]


def _is_numbers(cell: Any) -> bool:
    if isinstance(cell, np.ndarray):
        return cell.ndim == 1 and len(cell) > 0 and cell.dtype.kind in "iuf"
    return isinstance(cell, _SEQUENCES) and len(cell) > 0 and isinstance(cell[0], Real)


def _dtype_of(cell: Any) -> np.dtype:
    return cell.dtype if isinstance(cell, np.ndarray) else np.dtype(np.float64)


def _commonest(lengths: Iterable[int]) -> int:
    counts = collections.Counter(filter(None, lengths))
    return int(max(counts, key=counts.__getitem__, default=0))


def _may_have_gaps(rows: pd.DataFrame | Parts, column: pd.Series) -> bool:
    if isinstance(rows, Parts):
        notes = rows.meta.attrs.get(cells.NOTES, {}) if isinstance(rows, FileTable) else {}
        return column.name not in notes.get("gapless", ())
    if column.hasnans or not isinstance(column.dtype, pd.ArrowDtype):
        return bool(column.hasnans)
    return any(chunk.flatten().null_count for chunk in column.array.__arrow_array__().chunks)
