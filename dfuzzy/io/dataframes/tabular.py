"""Tables as input: columns of numbers become features, and the others are carried."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import methodcaller
from typing import Any

import dask
import numpy as np
import pandas as pd
from dask.base import is_dask_collection

from dfuzzy.io.assembly import Piece, assemble
from dfuzzy.io.dataframes import cells
from dfuzzy.io.dataframes.parts import DaskParts, Parts, meta_of, sample_of
from dfuzzy.io.dataframes.row_frames import RowFrame
from dfuzzy.io.request import Request, as_list, listing, locate
from dfuzzy.io.table import Schema, Table


def as_rows(X: Any) -> pd.DataFrame | Parts:
    """A pandas DataFrame, or the parts of a lazy table."""
    return X if isinstance(X, pd.DataFrame | Parts) else DaskParts(X)


def read_tabular(X: Any, request: Request) -> Table:
    """Read a pandas DataFrame, a Dask DataFrame or a `FileTable`."""
    rows = as_rows(X)
    meta = meta_of(rows)
    dims = None if request.expected else request.feature_dims
    if dims is not None and as_list(dims) not in ([1], [-1]):
        raise ValueError("feature_dims does not apply to a table; choose columns with features")
    chosen = _chosen(rows, meta, request)
    named = {
        name: locate_columns([source], meta)
        for name, source in request.columns.items()
        if isinstance(source, str)
    }
    used = sorted({*chosen, *(position for (position,) in named.values())})
    _refuse_known_strays(meta, used, isinstance(rows, Parts), request.nodata)

    def converter(positions: Sequence[int]) -> _Converter:
        return _Converter(meta.columns[positions], cells.matrix_dtype(meta.dtypes.iloc[positions]))

    if isinstance(rows, Parts):
        if not meta.columns.is_unique:
            raise ValueError("some of the table's columns have the same name; rename them")
        if (request.needs_lengths or request.columns) and not sum(rows.lengths):
            raise ValueError("X is empty: the table has no rows")
        parts = rows.delayed(meta.columns[used])
        values, *arrays = (
            rows.array(parts, convert, convert.dtype, len(convert.names))
            for convert in map(converter, [chosen, *named.values()])
        )
    else:
        values, *arrays = (
            cells.as_matrix(_take(rows, positions), converter(positions).dtype)
            for positions in [chosen, *named.values()]
        )
    columns = {name: in_row_order(name, x, rows) for name, x in request.columns.items()}
    columns |= {name: x[:, 0] for name, x in zip(named, arrays, strict=True)}
    names = [str(name) for name in meta.columns[chosen]]
    if request.expected and request.expected.names:
        names = list(request.expected.names)
    is_bare = request.features is None and meta.columns.equals(pd.RangeIndex(len(chosen)))
    schema = Schema(len(chosen)) if is_bare else Schema(len(chosen), names, names, [])
    others = sorted(set(range(meta.shape[1])) - set(chosen))
    frame = RowFrame(("row",), 1, rows=rows, positions=others)
    table = assemble([Piece(values, (0,), (1,))], schema, frame, columns, request)
    return replace(table, counted=isinstance(rows, DaskParts) and rows.is_measured)


def in_row_order(name: str, values: Any, rows: pd.DataFrame | Parts) -> Any:
    """A Series or DataFrame matched to the rows by its index; anything else as it is."""
    is_lazy = is_dask_collection(values) and hasattr(values, "divisions")
    if not (is_lazy or isinstance(values, pd.Series | pd.DataFrame)):
        return values
    if meta_of(rows).attrs.get(cells.NOTES, {}).get("has_own_index"):
        raise ValueError(
            f"the index of {name} may mean X's row numbers or the index stored in its file; name "
            "a column instead, or pass .values to match the rows by position"
        )
    if is_lazy and isinstance(rows, Parts):
        return _in_order_by_part(name, values, rows)
    values = values.compute() if is_lazy else values
    first, *others = dask.compute(*rows.indexes()) if isinstance(rows, Parts) else [rows.index]
    return _matched(name, values, first.append(others) if others else first)


def _in_order_by_part(name: str, values: Any, rows: Parts) -> Any:
    parts, indexes = values.to_delayed(optimize_graph=False), rows.indexes()
    if len(parts) != len(indexes):
        raise ValueError(
            f"{name} has {len(parts)} partitions and X has {len(indexes)}; partition them alike, "
            "or pass .values to match the rows by position"
        )
    pairs = zip(parts, indexes, strict=True)
    matched = [dask.delayed(_matched)(name, part, index) for part, index in pairs]
    if values.ndim == 2:
        return DaskParts(values, matched)
    dtype = np.dtype(float)
    return rows.array(matched, methodcaller("to_numpy", dtype, na_value=np.nan), dtype)


def _matched(name: str, values: Any, index: pd.Index) -> Any:
    if values.index.equals(index):
        return values
    if not (values.index.is_unique and index.is_unique):
        fault = "labels are repeated"
    elif (positions := values.index.get_indexer(index)).min(initial=0) < 0:
        fault = f"lacks the label {listing(index[positions < 0][:1])}"
    else:
        return values.iloc[positions]
    raise ValueError(
        f"{name} has another index than X, and {fault}; give it X's index, or pass "
        ".values to match the rows by position"
    )


def number_columns(rows: pd.DataFrame | Parts, unwanted: Any = ()) -> list[int]:
    """The columns that are clustered by default. One with a stray word is among them."""
    meta = meta_of(rows)
    notes = meta.attrs.get(cells.NOTES, {})
    skipped = {*map(_folded, unwanted)}
    text, found, sample = set(notes.get("text", ())), [], None
    for position, (name, dtype) in enumerate(meta.dtypes.items()):
        if name in text or (skipped and _folded(name) in skipped):
            continue
        if cells.is_number_type(dtype) or name in notes.get("strays", ()):
            found.append(position)
        elif cells.is_text_type(dtype):
            if sample is None:
                sample = sample_of(rows)
            filled = sample.iloc[:, position].dropna()
            if cells.tally(filled.iloc[:: len(filled) // 1000 + 1]).is_numbers:
                found.append(position)
    return found


def locate_columns(wanted: Sequence[Any], meta: pd.DataFrame) -> list[int]:
    """Columns by name; failing that by name in any letter case, or by position."""
    names = [str(name) for name in meta.columns]
    exact = set(names)
    if not exact.issuperset(map(str, wanted)):
        folded: dict[Any, list[str]] = {k: [name] for k, name in enumerate(names)}
        for name in names:
            folded.setdefault(_folded(name), []).append(name)
        taken = exact.intersection(map(str, wanted))

        def closest(name: Any) -> Any:
            near = folded.get(name if isinstance(name, int | np.integer) else _folded(name), [])
            is_clear = str(name) not in exact and len(near) == 1 and near[0] not in taken
            return near[0] if is_clear else name

        wanted = [closest(name) for name in wanted]
    return locate(wanted, names, "column")


def _folded(name: Any) -> str:
    return unicodedata.normalize("NFKC", str(name)).strip().casefold()


def _chosen(rows: pd.DataFrame | Parts, meta: pd.DataFrame, request: Request) -> list[int]:
    expected = request.expected
    if expected and expected.names:
        is_bare = meta.columns.equals(pd.RangeIndex(expected.n_features))  # as an array is
        if is_bare and not set(expected.names) <= set(map(str, meta.columns)):
            return list(range(expected.n_features))
        return locate_columns(expected.names, meta)
    if request.features is not None:
        chosen = locate_columns(as_list(request.features), meta)
    else:
        chosen = number_columns(rows, request.not_features)
    if not chosen:
        raise ValueError(f"the table has no column of numbers; it has {listing(meta.columns)}")
    return chosen


def _refuse_known_strays(
    meta: pd.DataFrame, positions: Sequence[int], is_lazy: bool, nodata: float | None
) -> None:
    """A reader knows a stray word's file and line. In memory, it may have been corrected since."""
    strays = meta.attrs.get(cells.NOTES, {}).get("strays", {})
    for position in positions if strays else ():
        if (name := meta.columns[position]) in strays:
            value, place = strays[name]
            if value != nodata and (is_lazy or meta.iloc[:, position].isin([value]).any()):
                raise cells.stray_error(value, name, place)


def _take(rows: pd.DataFrame, positions: Sequence[int]) -> pd.DataFrame:
    return rows if list(positions) == list(range(rows.shape[1])) else rows.iloc[:, positions]


@dataclass(frozen=True, eq=False)
class _Converter:
    names: pd.Index
    dtype: np.dtype

    def __call__(self, part: pd.DataFrame) -> np.ndarray:
        return cells.as_matrix(part[self.names], self.dtype, part.attrs.get("file", ""))
