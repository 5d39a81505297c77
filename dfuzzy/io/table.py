"""The one form that every input takes: a grid of blocks of rows."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dfuzzy.io.frames import Frame
from dfuzzy.io.recipes import Recipe, side_by_side
from dfuzzy.kernels.sweep import Block


@dataclass(frozen=True)
class Schema:
    """Which features a table has. A model keeps it, to find them again in other data."""

    n_features: int
    names: Sequence[str] | None = None
    variables: Sequence[str] | None = None  # the variables or columns that they came from
    dims: Sequence[str | int] | None = None  # the feature dimensions, or axes

    @property
    def labels(self) -> list[str]:
        """The names, or numbers in their place."""
        return list(self.names or map(str, range(self.n_features)))


@dataclass(frozen=True)
class Place:
    """Where a chunk lies in the input, and how to read it as rows."""

    origin: tuple[int, ...]
    sample_shape: tuple[int, ...]
    features_first: bool
    column_names: tuple[str, ...]

    def block(self, values: np.ndarray, *columns: np.ndarray) -> Block:
        """Flatten a chunk and its columns; contiguous chunks are not copied."""
        values = np.asarray(values)
        if self.features_first:
            shape, rows = values.shape[1:], values.reshape(len(values), -1).T
        else:
            shape, rows = values.shape[:-1], values.reshape(-1, values.shape[-1])
        starts = np.zeros((), np.int64)
        for first, length, size in zip(
            self.origin, (*shape[:-1], 1), self.sample_shape, strict=True
        ):
            starts = np.add.outer(starts * size, np.arange(first, first + length))
        flat = [np.asarray(column).reshape(-1) for column in columns]
        return Block(rows, dict(zip(self.column_names, flat, strict=True)), starts.ravel())


@dataclass(frozen=True)
class Table:
    """Values and per-row columns, all NumPy arrays or all Dask arrays on one grid."""

    values: Any  # (features, *samples) or (*samples, features), whichever avoids a copy
    features_first: bool
    schema: Schema
    frame: Frame
    columns: Mapping[str, Any] = field(default_factory=dict)  # each of the sample shape
    nodata: np.ndarray | None = None  # (any, features), padded with NaN
    counted: bool = False  # whether finding the chunks' lengths took a pass
    read_bytes: int = 0  # the most that one task must read, before chunks are divided
    slab_bytes: int = 0  # what a worker holds of slabs, if rows are read in those
    # By the names of Dask arrays, so that one that is replaced has none.
    recipes: Mapping[str, Recipe] = field(default_factory=dict, kw_only=True)

    @property
    def is_lazy(self) -> bool:
        """Whether the values are a Dask array."""
        return not isinstance(self.values, np.ndarray)

    @property
    def feature_axis(self) -> int:
        """The axis of `values` that holds the features."""
        return 0 if self.features_first else self.values.ndim - 1

    @property
    def width(self) -> int:
        """How many values a row has."""
        return int(self.values.shape[self.feature_axis])

    @property
    def sample_shape(self) -> tuple[int, ...]:
        """The shape of a per-row result."""
        return self.on_samples(self.values.shape)

    @property
    def n_rows(self) -> int:
        """How many rows there are, usable or not."""
        return math.prod(self.sample_shape)

    @property
    def row_bytes(self) -> int:
        """The size of a row with its columns."""
        columns = sum(column.dtype.itemsize for column in self.columns.values())
        return int(self.width * self.values.dtype.itemsize + columns)

    def on_samples(self, per_axis: Sequence[Any]) -> tuple[Any, ...]:
        """Drop the feature axis from something that has an entry for each axis."""
        return tuple(per_axis[1:] if self.features_first else per_axis[:-1])

    def on_axes(self, per_sample_axis: Sequence[Any], feature: Any) -> tuple[Any, ...]:
        """The reverse of `on_samples`."""
        return (feature, *per_sample_axis) if self.features_first else (*per_sample_axis, feature)

    def place(self, origin: tuple[int, ...] | None = None) -> Place:
        """The place of the chunk at `origin`; with none, for work that ignores positions."""
        zeros = (0,) * len(self.sample_shape)
        shape = zeros if origin is None else self.sample_shape
        return Place(origin or zeros, shape, self.features_first, tuple(self.columns))

    def as_block(self) -> Block:
        """All of a table that is in memory."""
        block = self.place().block(self.values, *self.columns.values())
        return Block(block.values, block.columns)

    def chunks(self) -> Iterator[tuple[Place, tuple[Any, ...], int]]:
        """Each block of a lazy table: its place, the keys of its arrays, and its size in bytes."""
        grid = self.on_samples(self.values.chunks)
        edges = [np.cumsum((0, *lengths)).tolist() for lengths in grid]
        row_bytes = self.row_bytes
        for index in np.ndindex(*map(len, grid)):
            n_rows = math.prod(lengths[i] for lengths, i in zip(grid, index, strict=True))
            if n_rows:
                keys = [(self.values.name, *self.on_axes(index, 0))]
                keys += [(column.name, *index) for column in self.columns.values()]
                origin = tuple(edge[i] for edge, i in zip(edges, index, strict=True))
                yield self.place(origin), tuple(keys), n_rows * row_bytes

    def all_recipes(self) -> list[Recipe] | None:
        """Those of the values and of each column, if all have one."""
        names = [getattr(x, "name", "") for x in (self.values, *self.columns.values())]
        return [self.recipes[x] for x in names] if set(names) <= self.recipes.keys() else None

    def regridded(self, grid: Sequence[Any]) -> "Table":
        """A lazy table on other chunks of the sample axes."""
        columns = {name: column.rechunk(tuple(grid)) for name, column in self.columns.items()}
        return replace(self, values=self.values.rechunk(self.on_axes(grid, -1)), columns=columns)

    def beside(self, other: "Table") -> "Table":
        """This table with the values of another, of the same shape, after its own."""
        recipes = dict(self.recipes)
        extra = np.moveaxis(other.values, other.feature_axis, self.feature_axis)
        if self.is_lazy:
            import dask.array as da

            extra = da.asarray(extra).rechunk(self.values.chunks)
            values = da.concatenate([self.values, extra], self.feature_axis)
            values = values.rechunk({self.feature_axis: -1})
            halves = [x.recipes.get(getattr(x.values, "name", "")) for x in (self, other)]
            if halves[0] and halves[1]:
                recipes[values.name] = Recipe.joined(side_by_side, [halves[0], halves[1]])
        else:
            values = np.concatenate([self.values, np.asarray(extra)], self.feature_axis)
        declared = [table.nodata for table in (self, other) if table.nodata is not None]
        nodata = np.full((max(map(len, declared), default=0), 2 * self.width), np.nan)
        for table, half in zip((self, other), np.hsplit(nodata, 2), strict=True):
            if table.nodata is not None:
                half[: len(table.nodata)] = table.nodata
        return replace(self, values=values, nodata=nodata if declared else None, recipes=recipes)
