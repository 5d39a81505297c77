"""Reading rows whose features lie in so many chunks that memory cannot hold them all.

A slab is some of a chunk's rows with all their features. It is filled from one chunk at a time,
so each chunk is decoded once for each slab that it reaches into.
"""

import itertools
import uuid
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from dask.task_spec import Task, TaskRef

from dfuzzy.io.grid import Grid
from dfuzzy.io.tasks import Graph, Subgraph, annotated_layers, tasks_of

Region = tuple[slice, ...]


def can_slab(array: Any) -> bool:
    """Whether one task may do the work of several of a Dask array's: all are annotated alike."""
    given = [layer.annotations for layer in annotated_layers([array])]
    return all(x == given[0] and not any(map(callable, x.values())) for x in given)


def in_slabs(array: Any, chunks: Grid) -> Any:
    """A Dask array in other chunks, each of which computes for itself those that it overlaps."""
    import dask.array as da
    from dask.highlevelgraph import HighLevelGraph, MaterializedLayer

    name, graph = f"slab-{uuid.uuid4().hex}", tasks_of([array])
    sources = take_own_tasks(graph, [(array.name, *x) for x in np.ndindex(array.numblocks)])
    overlaps = [_overlaps(old, new) for old, new in zip(array.chunks, chunks, strict=True)]
    for index in np.ndindex(*map(len, chunks)):
        parts = []
        for found in itertools.product(*(axis[i] for axis, i in zip(overlaps, index, strict=True))):
            source, taken, put = zip(*found, strict=True)
            parts.append((sources[array.name, *source], taken, put))
        shape = tuple(lengths[i] for lengths, i in zip(chunks, index, strict=True))
        fill = _Fill(parts, shape, array.dtype)
        graph[name, *index] = Task((name, *index), fill, *map(TaskRef, fill.needs))
    annotations = next((layer.annotations for layer in annotated_layers([array])), None)
    layers = HighLevelGraph({name: MaterializedLayer(graph, annotations)}, {name: set()})
    return da.Array(layers, name, chunks, meta=np.empty((0,) * array.ndim, array.dtype))


class _Fill:
    def __init__(
        self, parts: Sequence[tuple[Subgraph, Region, Region]], shape: tuple[int, ...], dtype: Any
    ) -> None:
        self.parts, self.shape, self.dtype = parts, shape, dtype
        self.needs = list(dict.fromkeys(key for source, _, _ in parts for key in source.needs))

    def __dask_tokenize__(self) -> str:
        return ""  # each task has a key of its own; Dask would otherwise pickle this to hash it

    def __call__(self, *values: Any) -> np.ndarray:
        given, slab = dict(zip(self.needs, values, strict=True)), np.empty(self.shape, self.dtype)
        for source, taken, put in self.parts:
            slab[put] = source(*(given[key] for key in source.needs))[taken]
        return slab


def take_own_tasks(graph: Graph, keys: Sequence[Any]) -> dict[Any, Subgraph]:
    """Move out of `graph` the tasks that only one of `keys` needs. Data and shared work stay."""
    uses = Counter(key for x in graph.values() for key in getattr(x, "dependencies", ()))
    uses.update(keys)
    sources = {}
    for top in keys:
        own, needs, met, wanted = {}, set(), Counter[Any](), [top]
        while wanted:
            met[key := wanted.pop()] += 1
            needs.add(key)
            node = graph.get(key)
            is_work = isinstance(node, Task) or getattr(node, "dependencies", None)
            if is_work and met[key] == uses[key]:
                own[key] = graph.pop(key)
                wanted += own[key].dependencies
        outer = sorted(needs - own.keys(), key=str)
        if own:
            sources[top] = Subgraph(own, top, outer)
        else:
            sources[top] = Subgraph({"chunk": TaskRef(top)}, "chunk", outer)
    return sources


def _overlaps(old: Sequence[int], new: Sequence[int]) -> list[list[tuple[int, slice, slice]]]:
    """For each new chunk of an axis: the old ones in it, what to take of each, and to where."""
    edges, found = np.cumsum((0, *old)).tolist(), []
    for start, stop in itertools.pairwise(np.cumsum((0, *new)).tolist()):
        parts = []
        for k in range(np.searchsorted(edges, start, "right") - 1, np.searchsorted(edges, stop)):
            low, high = max(start, edges[k]), min(stop, edges[k + 1])
            parts.append(
                (k, slice(low - edges[k], high - edges[k]), slice(low - start, high - start))
            )
        found.append(parts)
    return found
