"""Work on the blocks of a grid that also sees a halo of the cells around each.

A block takes its halo from the thin faces of its neighbours. Arrays are (features, *samples).
"""

import itertools
import math
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.task_spec import Alias, Task, TaskRef

from dfuzzy.io import grid
from dfuzzy.io.slabs import take_own_tasks
from dfuzzy.io.tasks import Graph, Subgraph, annotated_layers, tasks_of

Part = tuple[np.ndarray, np.ndarray]  # where it starts in the grid, and its values

_TILE_VALUES = 2**19  # worked on at a time, so that their copies stay in the cache


@dataclass(frozen=True)
class Stencil:
    """A function of each cell's surroundings."""

    # It takes cells with their halo, a mark on those that are within the grid, and the result.
    work: Callable[[np.ndarray, np.ndarray, np.ndarray], None]
    radii: tuple[int, ...]  # of the halo, along each sample axis
    width: int  # of the result
    dtype: np.dtype

    def on_array(self, values: np.ndarray, threads: int) -> np.ndarray:
        """The result for an array in memory."""
        start, shape = np.zeros(len(self.radii), int), values.shape[1:]
        out = np.empty((self.width, *shape), self.dtype)
        with ThreadPoolExecutor(threads) as pool:
            tiles = self._tiles(shape, len(values))
            list(pool.map(lambda tile: self._fill(out, start, [(start, values)], *tile), tiles))
        return out

    def on_blocks(self, values: Any, sizing: grid.Sizing) -> tuple[Any, int]:
        """The result for a Dask array, in its blocks, and the bytes that wait for neighbours.

        A block that gives its faces must wait until its neighbours have given theirs. If there is
        no room for that, each block is read twice: for its faces, and later for itself. Faces
        are then remembered, if there is room for those.
        """
        import dask.array as da
        from dask.highlevelgraph import HighLevelGraph

        name, chunks = f"halo-{uuid.uuid4().hex}", values.chunks[1:]
        edges = [np.cumsum((0, *lengths)) for lengths in chunks]
        near = [_within(edge, radius) for edge, radius in zip(edges, self.radii, strict=True)]
        is_held = any(grid.is_persisted(values, on_cluster) for on_cluster in (False, True))
        waiting = 0 if is_held else values.nbytes * _waiting_share(near)
        graph: Graph = {}
        keys = {index: (values.name, 0, *index) for index in np.ndindex(*map(len, chunks))}
        readers = {key: Subgraph({"block": TaskRef(key)}, "block", [key]) for key in keys.values()}
        remembers = False
        if waiting > sizing.working_bytes / 4 and not annotated_layers([values]):
            graph, readers = _read_again(tasks_of([values]), list(readers), name)
            shares = (2 * r * len(x) / sum(x) for r, x in zip(self.radii, chunks, strict=True))
            faces_bytes = values.nbytes * sum(shares)
            remembers = faces_bytes <= sizing.working_bytes / 4
            waiting = faces_bytes * (1 if remembers else _waiting_share(near))
        depends_on = [] if graph else [values]
        for index, key in keys.items():
            start = np.array([edge[i] for edge, i in zip(edges, index, strict=True)])
            own, faces = (name, 0, *index), (f"faces-{name}", *index)
            others = set(itertools.product(*(x[i] for x, i in zip(near, index, strict=True))))
            halo = [TaskRef((faces[0], *other)) for other in sorted(others - {index})]
            cut = _Faces(readers[key], self.radii, start, remembers)
            graph[faces] = Task(faces, cut, *map(TaskRef, readers[key].needs))
            graph[own] = Task(own, _Block(self, start), TaskRef(key), *halo)
        layers = HighLevelGraph.from_collections(name, graph, depends_on)
        meta = np.empty((0,) * values.ndim, self.dtype)
        return da.Array(layers, name, ((self.width,), *chunks), meta=meta), int(waiting)

    def on_block(self, block: Part, halo: Sequence[Part]) -> np.ndarray:
        """The result for one block, given parts that cover its halo."""
        start, values = block
        out = np.empty((self.width, *values.shape[1:]), self.dtype)
        for tile in self._tiles(values.shape[1:], len(values)) if values.size else ():
            self._fill(out, start, [block, *halo], *tile)
        return out

    def _tiles(self, shape: Sequence[int], n_features: int) -> list[tuple[Any, Any]]:
        """The corners of boxes that share out a block, and are thick beside their halos."""
        sides = list(shape)
        for axis, radius in enumerate(self.radii):
            others = n_features * math.prod(sides) // sides[axis]
            sides[axis] = min(max(_TILE_VALUES // others, 8 * radius, 1), sides[axis])
        lows = itertools.product(*(range(0, n, k) for n, k in zip(shape, sides, strict=True)))
        return [(np.array(low), np.minimum(np.add(low, sides), shape)) for low in lows]

    def _fill(self, out: Any, start: Any, parts: Sequence[Part], low: Any, high: Any) -> None:
        first, last = start + low - self.radii, start + high + self.radii
        values = parts[0][1]
        cells = np.empty((len(values), *(last - first)), values.dtype)
        inside = np.zeros(last - first, bool)
        for origin, part in parts:
            begin, end = np.maximum(origin, first), np.minimum(origin + part.shape[1:], last)
            if (begin < end).all():
                put = _box(begin - first, end - first)
                cells[:, *put], inside[put] = part[:, *_box(begin - origin, end - origin)], True
        self.work(cells, inside, out[:, *_box(low, high)])


@dataclass(eq=False)
class _Faces:
    read: Subgraph
    radii: tuple[int, ...]
    start: np.ndarray
    remembers: bool  # for later passes; a cluster's workers get a new copy of the task in each
    known: list[Part] | None = None

    def __dask_tokenize__(self) -> str:
        return ""  # each task has a key of its own; Dask would otherwise pickle this to hash it

    def __call__(self, *needs: Any) -> list[Part]:
        faces = self.known or self._cut(self.read(*needs))
        self.known = faces if self.remembers else None
        return faces

    def _cut(self, values: np.ndarray) -> list[Part]:
        faces, shape = [], np.array(values.shape[1:])
        for axis in np.flatnonzero(self.radii):
            depth = min(self.radii[axis], shape[axis])
            for first in {0, shape[axis] - depth}:
                low, high = 0 * shape, shape.copy()
                low[axis], high[axis] = first, first + depth
                faces.append((self.start + low, np.array(values[:, *_box(low, high)])))
        return faces


@dataclass(frozen=True, eq=False)
class _Block:
    stencil: Stencil
    start: np.ndarray

    def __dask_tokenize__(self) -> str:
        return ""  # as for `_Faces`

    def __call__(self, values: np.ndarray, *faces: list[Part]) -> np.ndarray:
        return self.stencil.on_block((self.start, np.asarray(values)), [*itertools.chain(*faces)])


def _box(low: np.ndarray, high: np.ndarray) -> tuple[slice, ...]:
    return tuple(map(slice, low.tolist(), high.tolist()))


def _within(edges: np.ndarray, radius: int) -> list[range]:
    """For each block of an axis, itself and those that its halo reaches."""
    firsts = np.searchsorted(edges[1:], edges[:-1] - radius, "right")
    ends = np.searchsorted(edges[:-1], edges[1:] + radius)
    pairs = enumerate(zip(firsts, ends, strict=True))
    return [range(min(first, k), max(end, k + 1)) for k, (first, end) in pairs]


def _waiting_share(near: Sequence[Sequence[range]]) -> float:
    """The share of the blocks that a walk through them holds, if it goes the least thrifty way."""
    reaches = [(max(map(len, axis)), len(axis)) for axis in near]
    apart = math.prod(count for reach, count in reaches if reach == 1)
    return max((reach / count for reach, count in reaches if reach > 1), default=0) / apart


def _read_again(graph: Graph, keys: Sequence[Any], mark: str) -> tuple[Graph, dict[Any, Subgraph]]:
    """For each key a second way to make it, which shares only data; and the graph that has both."""

    def marked(key: Any) -> Any:
        return (marked(key[0]), *key[1:]) if isinstance(key, tuple) else f"{key}-{mark}"

    both = dict(graph)
    for key, node in graph.items():
        if isinstance(node, Task | Alias):
            renamed = {needed: marked(needed) for needed in node.dependencies}
            both[marked(key)] = node.substitute(renamed, key=marked(key))
        else:
            both[marked(key)] = Alias(marked(key), key)
    readers = take_own_tasks(both, [marked(key) for key in keys])
    return both, {key: readers[marked(key)] for key in keys}
