"""The surroundings of a table's rows: its index, and the columns that were not clustered."""

import functools
import itertools
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
import pandas as pd

from dfuzzy.io.caching import computed_once
from dfuzzy.io.dataframes import cells, foreign
from dfuzzy.io.dataframes.parts import DaskParts, Parts, as_written, meta_of, sample_of
from dfuzzy.io.frames import Frame, free_names
from dfuzzy.io.ranks import line_dim
from dfuzzy.io.recipes import Recipe


@dataclass(frozen=True, kw_only=True, eq=False)
class RowFrame(Frame):
    """Gives results a table's index, and stored results its other columns."""

    rows: pd.DataFrame | Parts
    positions: Sequence[int]  # of the carried columns
    library: Any = None  # of a table that was neither pandas' nor Dask's

    @property
    def carried(self) -> list[str]:
        """The names of the columns that are not clustered."""
        return [str(name) for name in meta_of(self.rows).columns[list(self.positions)]]

    @property
    def seams(self) -> frozenset[int]:
        """The ends of a Dask DataFrame's partitions."""
        lengths = self.rows.lengths if isinstance(self.rows, DaskParts) else ()
        return frozenset(itertools.accumulate(lengths))

    def wrap(self, result: Any, name: str) -> Any:
        """A result as a Series or a DataFrame, of the table's own library."""
        result = super().wrap(result, name)
        if self.library:
            return foreign.to_foreign(result, name, self.library)
        if not isinstance(self.rows, Parts):
            return _labelled(result, self.rows.index, name)
        import dask.dataframe as dd

        if not np.isnan(result.shape[0]):
            result = result.rechunk({0: self.rows.lengths})
        # Optimising would give the result a computation of each partition apart from the index's.
        blocks = result.to_delayed(optimize_graph=False).ravel()
        pairs = zip(blocks, self.rows.indexes(), strict=True)
        empty = np.empty((0, *result.shape[1:]), result.dtype)
        return dd.from_delayed(
            [dask.delayed(_labelled)(block, index, name) for block, index in pairs],
            meta=_labelled(empty, meta_of(self.rows).index[:0], name),
            divisions=self.rows.divisions(),
            verify_meta=False,
        )

    def by_partition(self, result: Recipe, name: str) -> Any:
        """As `wrap`, but so that Dask computes a partition once for its result and other uses."""
        import dask.dataframe as dd

        step = functools.partial(_labelled_part, result.function, name)
        meta = step(*(source._meta for source in result.sources))
        return dd.map_partitions(step, *result.sources, meta=meta, enforce_metadata=False)

    def riders(self, always: bool = False) -> dict[str, Any]:
        """Lazy identifiers as Dask arrays, if they must be computed along with their results."""
        if not (isinstance(rows := self._written, Parts) and self._ride(always)):
            return {}
        arrays = {}
        for name, dtype in self._dtypes.items():
            dtype = dtype if isinstance(dtype, np.dtype) else np.dtype(object)
            convert = functools.partial(_as_is, name)
            arrays[name] = rows.array(self._selected, convert, dtype)
        return arrays

    def identifier(self, always: bool = False) -> Callable[[int, int, Any], pd.DataFrame]:
        """What gives the index and the carried columns, from a range of rows and their `riders`."""
        return functools.partial(_from_riders, self._dtypes) if self._ride(always) else self._read

    def _ride(self, always: bool) -> bool:
        return isinstance(self.rows, Parts if always else DaskParts)

    @property
    def _dtypes(self) -> dict[Any, Any]:
        return dict(self._selection(meta_of(self._written)).dtypes)

    def _read(self, start: int, stop: int, riders: Mapping[str, Any]) -> pd.DataFrame:
        select = self._selection
        if not isinstance(self._written, Parts):
            return select(self._written.iloc[start:stop])
        if not select.names:
            return pd.DataFrame(index=pd.RangeIndex(stop - start))
        edges = np.cumsum((0, *self.rows.lengths))
        first, last = np.searchsorted(edges, [start, stop - 1], side="right") - 1
        parts = dask.compute(*self._selected[first : last + 1])
        joined = pd.concat(parts, ignore_index=True)
        return joined.iloc[start - edges[first] : stop - edges[first]].reset_index(drop=True)

    def identifiers_at(self, positions: np.ndarray, riders: Mapping[str, Any]) -> pd.DataFrame:
        """The identifiers of scattered rows. Only the parts that hold them are read."""
        if isinstance(self.rows, DaskParts) or not self._selection.names:
            return self.identifier()(0, len(positions), riders)
        if not isinstance(self._written, Parts):
            return self._selection(self._written.iloc[positions])
        edges = np.cumsum((0, *self.rows.lengths))
        owners = np.searchsorted(edges, positions, side="right") - 1
        wanted = np.unique(owners) if len(positions) else [0]
        parts = (self._selected[k].take(positions[owners == k] - edges[k]) for k in wanted)
        found = pd.concat(dask.compute(*parts), ignore_index=True)
        return found.iloc[owners.argsort(kind="stable").argsort()].reset_index(drop=True)

    def coordinates(self, table: Any) -> Mapping[Hashable, Any]:
        """The identifiers, in types that a store can hold."""
        select, rows = self._selection, self._written
        sample = select(sample_of(rows))
        arrays = {}
        for name, column in sample.items():
            dtype = cells.array_dtype(column)
            if isinstance(rows, Parts):
                convert = functools.partial(_storable, name, dtype)
                arrays[name] = rows.array(self._selected, convert, dtype)
            else:
                arrays[name] = cells.as_array(column, dtype)
        # A slash would make a group, and a space would split the list of coordinates.
        names = free_names((re.sub(r"[\s/\\]|^__|^\.", "_", str(n)) for n in arrays), self.dims)
        return {name: (self.dims, x) for name, x in zip(names, arrays.values(), strict=True)}

    @computed_once
    def _written(self) -> pd.DataFrame | Parts:
        return as_written(self.rows, self.carried)

    @computed_once
    def _selected(self) -> list[Any]:
        assert isinstance(self._written, Parts)
        parts = self._written.delayed(self._selection.columns)
        return list(map(dask.delayed(self._selection), parts))

    @computed_once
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


def _from_riders(dtypes: Mapping[Any, Any], start: int, stop: int, riders: Any) -> pd.DataFrame:
    own = {name: dtype for name, dtype in dtypes.items() if not isinstance(dtype, np.dtype)}
    return pd.DataFrame({name: pd.Series(riders[name], dtype=own.get(name)) for name in dtypes})


def _is_loose(dtype: Any) -> bool:
    return bool(dtype == "object" or isinstance(dtype, pd.CategoricalDtype))


def _as_is(name: str, identifiers: pd.DataFrame) -> np.ndarray:
    column = identifiers[name]
    return np.asarray(column.to_numpy(None if isinstance(column.dtype, np.dtype) else object))


def _storable(name: str, dtype: Any, identifiers: pd.DataFrame) -> np.ndarray:
    return cells.as_array(identifiers[name], dtype)


def _labelled_part(function: Callable[..., np.ndarray], name: str, *parts: Any) -> Any:
    return _labelled(function(*parts).T, parts[0].index, name)


def _labelled(result: np.ndarray, index: pd.Index, name: str) -> Any:
    if result.ndim == 1:
        return pd.Series(result, index, name=name, copy=False)
    lines = pd.RangeIndex(result.shape[1], name=line_dim(name))
    return pd.DataFrame(result, index, lines, copy=False)
