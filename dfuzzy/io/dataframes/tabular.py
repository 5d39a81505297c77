"""Tables as input: columns of numbers become features, and the others are carried."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from dask.base import is_dask_collection

from dfuzzy.io.assembly import Piece, assemble
from dfuzzy.io.dataframes import cells, foreign, lists
from dfuzzy.io.dataframes.choosing import feature_columns, locate_columns
from dfuzzy.io.dataframes.matching import in_row_order, recipe_for
from dfuzzy.io.dataframes.parts import DaskParts, Parts, meta_of
from dfuzzy.io.dataframes.row_frames import RowFrame
from dfuzzy.io.recipes import Recipe
from dfuzzy.io.request import Request, as_list, listing
from dfuzzy.io.table import Schema, Table


def as_rows(X: Any) -> pd.DataFrame | Parts:
    """A pandas DataFrame, or the parts of a lazy table."""
    if _is_foreign(X):
        return foreign.from_foreign(X)
    rows = X if isinstance(X, pd.DataFrame | Parts) else DaskParts(X)
    if isinstance(rows, Parts) and not rows.meta.columns.is_unique:
        raise ValueError("some of the table's columns have the same name; rename them")
    return rows


def carried_at(X: Any, names: Sequence[str], positions: np.ndarray) -> pd.DataFrame:
    """These columns of some rows of a table whose order is fixed."""
    rows = as_rows(X)
    frame = RowFrame(("row",), 1, rows=rows, positions=locate_columns(names, meta_of(rows)))
    return frame.identifiers_at(positions, {})


def _is_foreign(X: Any) -> bool:
    return not (isinstance(X, pd.DataFrame | Parts) or is_dask_collection(X))


def read_tabular(X: Any, request: Request) -> Table:
    """Read a pandas, Polars, Arrow or Dask table, or a `FileTable`."""
    rows = as_rows(X)
    meta = meta_of(rows)
    dims = None if request.expected else request.feature_dims
    if dims is not None and as_list(dims) not in ([1], [-1]):
        raise ValueError("feature_dims does not apply to a table; choose columns with features")
    chosen = feature_columns(rows, request)
    named = {
        name: locate_columns([source], meta)
        for name, source in request.columns.items()
        if isinstance(source, str)
    }
    used = sorted({*chosen, *(position for (position,) in named.values())})
    _refuse_known_strays(meta, used, isinstance(rows, Parts), request.nodata)

    vectors = _vectors_among(rows, chosen, request.expected)
    schema = _schema(meta, chosen, vectors, request)

    def converter(positions: Sequence[int]) -> _Converter:
        own = {k: vectors[position] for k, position in enumerate(positions) if position in vectors}
        dtypes = (
            own[k].dtype if k in own else x for k, x in enumerate(meta.dtypes.iloc[positions])
        )
        return _Converter(meta.columns[positions], cells.matrix_dtype(dtypes), own)

    if isinstance(rows, Parts):
        if (request.needs_lengths or request.columns) and not sum(rows.lengths):
            raise ValueError("X is empty: the table has no rows")
        parts = rows.delayed(meta.columns[used])
        values, *arrays = (
            rows.array(parts, convert, convert.dtype, convert.width)
            for convert in map(converter, [chosen, *named.values()])
        )
    else:
        values, *arrays = (
            converter(positions).matrix(_take(rows, positions))
            for positions in [chosen, *named.values()]
        )
    columns = {name: in_row_order(name, x, rows) for name, x in request.columns.items()}
    columns |= {name: x[:, 0] for name, x in zip(named, arrays, strict=True)}
    others = sorted(set(range(meta.shape[1])) - set(chosen))
    library = foreign.library_of(X) if _is_foreign(X) else None
    frame = RowFrame(("row",), 1, rows=rows, positions=others, library=library)
    table = assemble([Piece(values, (0,), (1,))], schema, frame, columns, request)
    if not isinstance(rows, DaskParts) or X is rows:
        return table
    recipes = {table.values.name: _recipe(converter(chosen), X)}
    for name, given in request.columns.items():
        if name in named:
            matrix = _recipe(converter(named[name]), X)
            recipes[table.columns[name].name] = Recipe.joined(np.ravel, [matrix])
        elif recipe := recipe_for(name, given, X[meta.columns[chosen[0]]]):
            recipes[table.columns[name].name] = recipe
    return replace(table, counted=rows.is_measured, recipes=recipes)


def _vectors_among(
    rows: pd.DataFrame | Parts, chosen: Sequence[int], expected: Schema | None
) -> dict[int, lists.Lists]:
    """The chosen columns of lists. Those that a model knows as numbers need no look."""
    plain, names = set(expected.names or ()) if expected else set(), meta_of(rows).columns
    found = lists.list_columns(rows, (k for k in chosen if str(names[k]) not in plain))
    return {position: lists.Lists.of(rows, position) for position in found}


def _schema(
    meta: pd.DataFrame, chosen: Sequence[int], vectors: Mapping[int, lists.Lists], request: Request
) -> Schema:
    columns, names = [str(name) for name in meta.columns[chosen]], []
    for position, column in zip(chosen, columns, strict=True):
        names += vectors[position].names(column) if position in vectors else [column]
    if (expected := request.expected) and expected.names:
        if len(names) != expected.n_features:
            raise ValueError(
                f"the model has {expected.n_features} features, but there are {len(names)} in "
                f"{listing(columns)}; give vectors like those that it was fitted to"
            )
        return Schema(len(names), list(expected.names), list(expected.variables or columns), [])
    is_array = request.features is None and meta.columns.equals(pd.RangeIndex(len(chosen)))
    return (
        Schema(len(names)) if is_array and not vectors else Schema(len(names), names, columns, [])
    )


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
    vectors: Mapping[int, lists.Lists]  # by their place among the names

    @property
    def width(self) -> int:
        return len(self.names) + sum(x.width - 1 for x in self.vectors.values())

    def __call__(self, part: pd.DataFrame) -> np.ndarray:
        return self.matrix(part[self.names], part.attrs.get("file", ""))

    def matrix(self, columns: pd.DataFrame, source: str = "") -> np.ndarray:
        if not self.vectors:
            return cells.as_matrix(columns, self.dtype, source)
        matrices = [
            self.vectors[k].matrix(columns.iloc[:, k], source)
            if k in self.vectors
            else cells.as_matrix(columns.iloc[:, [k]], self.dtype, source)
            for k in range(len(self.names))
        ]
        return lists.joined(matrices, self.dtype)

    def from_columns(self, *columns: Any) -> np.ndarray:
        return self(pd.concat(columns, axis=1))


def _recipe(convert: _Converter, X: Any) -> Recipe:
    # Dask's optimiser shares a shuffle among the steps that take some of its columns, but may
    # make another for one that takes them all. So take the first, and then the others.
    first, *others = dict.fromkeys(convert.names)
    return Recipe(convert.from_columns, (X[first], X[others]) if others else (X[first],))
