"""Scenes of different extents as one table, so that one model is fitted to them all."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dfuzzy.io.frames import Frame
from dfuzzy.io.grid import Grid
from dfuzzy.io.request import Request
from dfuzzy.io.table import Table


class Scenes(Mapping[str, Any]):
    """Images with the same bands on different grids, by name."""

    def __init__(self, images: Mapping[str, Any], ending: str) -> None:
        self._images, self.ending = dict(images), ending  # that of their results

    def __getitem__(self, name: str) -> Any:
        return self._images[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._images)

    def __len__(self) -> int:
        return len(self._images)

    def __repr__(self) -> str:
        return f"Scenes({', '.join(self)})"


@dataclass(frozen=True, kw_only=True)
class _ScenesFrame(Frame):
    scenes: Mapping[str, tuple[Frame, Grid]]

    def wrap(self, result: Any, name: str) -> Any:
        """A dict with each scene's part of a result, in that scene's shape."""
        import dask.array as da

        wrapped, start = {}, 0
        for key, (frame, grid) in self.scenes.items():
            blocks = np.empty([len(lengths) for lengths in grid], object)
            for index, shape in zip(
                np.ndindex(blocks.shape), itertools.product(*grid), strict=True
            ):
                rows = result[..., start : (start := start + math.prod(shape))]
                blocks[index] = rows.reshape(*result.shape[:-1], *shape)
            wrapped[key] = frame.wrap(da.block(blocks.tolist()), name)
        return wrapped


def read_scenes(scenes: Scenes, request: Request, read: Callable[[Any, Request], Table]) -> Table:
    """One table of what `read` makes of each scene."""
    tables = {}
    for name, scene in scenes.items():
        try:
            tables[name] = read(scene, request)
        except ValueError as error:
            raise ValueError(f"in the scene {name!r}, {error}") from error
        request = replace(request, expected=request.expected or tables[name].schema)
    return _end_to_end(tables)


def _end_to_end(tables: Mapping[str, Table]) -> Table:
    """The rows of tables with the same features, block after block."""
    import dask.array as da

    lazy = {name: _lazy(table) for name, table in tables.items()}
    parts = list(lazy.values())
    if not all(_mark_gaps_alike(part, parts[0]) for part in parts):
        parts = [_with_nan(part) for part in parts]
    values = [_flat(np.moveaxis(part.values, part.feature_axis, 0), 1) for part in parts]
    columns = {name: [_flat(part.columns[name], 0) for part in parts] for name in parts[0].columns}
    scenes = {name: (x.frame, x.on_samples(x.values.chunks)) for name, x in lazy.items()}
    return replace(
        parts[0],
        values=da.concatenate(values, axis=1),
        features_first=True,
        frame=_ScenesFrame(("row",), 0, scenes=scenes),
        columns={name: da.concatenate(arrays) for name, arrays in columns.items()},
        read_bytes=max(part.read_bytes for part in parts),
        slab_bytes=max(part.slab_bytes for part in parts),
    )


def _lazy(table: Table) -> Table:
    import dask.array as da

    if table.is_lazy:
        return table
    chunks = table.on_axes(["auto"] * len(table.sample_shape), -1)
    values = da.from_array(table.values, chunks, name=False)
    grid = table.on_samples(values.chunks)
    columns = {name: da.from_array(x, grid, name=False) for name, x in table.columns.items()}
    return replace(table, values=values, columns=columns)


def _mark_gaps_alike(one: Table, other: Table) -> bool:
    if one.nodata is None or other.nodata is None:
        return one.nodata is other.nodata
    return np.array_equal(one.nodata, other.nodata, equal_nan=True)


def _with_nan(table: Table) -> Table:
    values = table.values.astype(np.result_type(table.values.dtype, np.float32))
    for marks in () if table.nodata is None else table.nodata:
        marks = marks.reshape(table.on_axes([1] * len(table.sample_shape), -1))
        values = np.where(values == marks, values.dtype.type("nan"), values)
    return replace(table, values=values, nodata=None)


def _flat(array: Any, n_kept: int) -> Any:
    """The axes after the first `n_kept` as one, with a chunk for each block, so that none moves."""
    import dask.array as da
    from dask.highlevelgraph import HighLevelGraph
    from dask.task_spec import Task, TaskRef

    name, zeros = f"reshape-rows-{array.name}", (0,) * n_kept
    shape: Sequence[int] = (*array.shape[:n_kept], -1)
    tasks = [
        Task((name, *zeros, k), np.reshape, TaskRef((array.name, *index)), shape)
        for k, index in enumerate(np.ndindex(array.numblocks))
    ]
    graph = HighLevelGraph.from_collections(name, {task.key: task for task in tasks}, [array])
    lengths = tuple(map(math.prod, itertools.product(*array.chunks[n_kept:])))
    meta = np.empty((0,) * (n_kept + 1), array.dtype)
    return da.Array(graph, name, (*array.chunks[:n_kept], lengths), meta=meta)
