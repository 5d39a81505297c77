"""The surroundings of a table's rows: its index, and the columns that were not clustered."""

import functools
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
import pandas as pd

from dfuzzy.io.dataframes import cells
from dfuzzy.io.dataframes.parts import DaskParts, Parts, as_written, meta_of, sample_of
from dfuzzy.io.frames import CLUSTER, Frame, free_names


@dataclass(frozen=True, kw_only=True, eq=False)
class RowFrame(Frame):
    """Gives results a table's index, and stored results its other columns."""

    rows: pd.DataFrame | Parts
    positions: Sequence[int]  # of the carried columns

    @property
    def carried(self) -> list[str]:
        """The names of the columns that are not clustered."""
        return [str(name) for name in meta_of(self.rows).columns[list(self.positions)]]

    def wrap(self, result: Any, name: str) -> Any:
        """A result as a Series or a DataFrame, of pandas or of Dask."""
        result = super().wrap(result, name)
        if not isinstance(self.rows, Parts):
            return _labelled(result, self.rows.index, name)
        import dask.dataframe as dd

        if not np.isnan(result.shape[0]):
            result = result.rechunk({0: self.rows.lengths})
        pairs = zip(result.to_delayed().ravel(), self.rows.indexes(), strict=True)
        empty = np.empty((0, *result.shape[1:]), result.dtype)
        return dd.from_delayed(
            [dask.delayed(_labelled)(block, index, name) for block, index in pairs],
            meta=_labelled(empty, meta_of(self.rows).index[:0], name),
            divisions=self.rows.divisions(),
            verify_meta=False,
        )

    def identifiers(self, start: int, stop: int) -> pd.DataFrame:
        """The index and the carried columns of some rows, in their own types."""
        select = self._selection
        if not isinstance(self._written, Parts):
            return select(self._written.iloc[start:stop])
        if not select.names:
            return pd.DataFrame(index=pd.RangeIndex(stop - start))
        edges = np.cumsum((0, *self.rows.lengths))
        first, last = np.searchsorted(edges, [start, stop - 1], side="right") - 1
        parts = dask.compute(*map(dask.delayed(select), self._parts[first : last + 1]))
        joined = pd.concat(parts, ignore_index=True)
        return joined.iloc[start - edges[first] : stop - edges[first]].reset_index(drop=True)

    def coordinates(self, table: Any) -> Mapping[Hashable, Any]:
        """The identifiers, in types that a store can hold."""
        select, rows = self._selection, self._written
        sample = select(sample_of(rows))
        arrays = {}
        for name, column in sample.items():
            dtype = cells.array_dtype(column)
            if isinstance(rows, Parts):
                convert = functools.partial(_one_column, select, name, dtype)
                arrays[name] = rows.array(self._parts, convert, dtype)
            else:
                arrays[name] = cells.as_array(column, dtype)
        # A slash would make a group, and a space would split the list of coordinates.
        names = free_names((re.sub(r"[\s/\\]|^__|^\.", "_", str(n)) for n in arrays), self.dims)
        return {name: (self.dims, x) for name, x in zip(names, arrays.values(), strict=True)}

    @functools.cached_property
    def _written(self) -> pd.DataFrame | Parts:
        return as_written(self.rows, self.carried)

    @functools.cached_property
    def _parts(self) -> list[Any]:
        assert isinstance(self._written, Parts)
        return self._written.delayed(self._selection.columns)

    @functools.cached_property
    def _selection(self) -> "_Selection":
        meta, levels = meta_of(self.rows), []
        if isinstance(self.rows, DaskParts) or (
            not isinstance(self.rows, Parts)
            and (meta.index.name or not meta.index.equals(pd.RangeIndex(len(meta))))
        ):
            levels = ["index" if name is None else str(name) for name in meta.index.names]
        names = free_names([*levels, *self.carried], self.dims)
        by_name = isinstance(self.rows, Parts)
        columns = meta.columns[list(self.positions)] if by_name else self.positions
        return _Selection(len(levels), list(columns), by_name, names)


@dataclass(frozen=True, eq=False)
class _Selection:
    """Takes the identifiers out of some rows. It travels to the workers."""

    n_levels: int  # of the index
    columns: list[Any]
    by_name: bool
    names: list[str]

    def __call__(self, rows: pd.DataFrame) -> pd.DataFrame:
        found = [rows.index.get_level_values(level) for level in range(self.n_levels)]
        found += [rows[key] if self.by_name else rows.iloc[:, key] for key in self.columns]
        # Objects and categories may differ from part to part, and a file needs one type.
        arrays = [cells.as_text(x).array if _is_loose(x.dtype) else x.array for x in found]
        return pd.DataFrame(dict(zip(self.names, arrays, strict=True)), pd.RangeIndex(len(rows)))


def _is_loose(dtype: Any) -> bool:
    return bool(dtype == "object" or isinstance(dtype, pd.CategoricalDtype))


def _one_column(select: _Selection, name: str, dtype: Any, part: pd.DataFrame) -> np.ndarray:
    return cells.as_array(select(part)[name], dtype)


def _labelled(result: np.ndarray, index: pd.Index, name: str) -> Any:
    if result.ndim == 1:
        return pd.Series(result, index, name=name, copy=False)
    return pd.DataFrame(result, index, pd.RangeIndex(result.shape[1], name=CLUSTER), copy=False)
