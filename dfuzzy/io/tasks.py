"""The tasks of Dask arrays, in one form, whichever way they were written."""

from collections.abc import Mapping, Sequence
from typing import Any

import dask.core
from dask.task_spec import Alias, DataNode, GraphNode, Task, TaskRef

Graph = dict[Any, Any]


class Subgraph:
    """Makes `key` from the values of `needs`, with tasks that the scheduler does not see."""

    def __init__(self, tasks: Graph, key: Any, needs: Sequence[Any]) -> None:
        self.tasks, self.key, self.needs = tasks, key, needs

    def __call__(self, *values: Any) -> Any:
        given = dict(zip(self.needs, values, strict=True))
        return dask.core.get(self.tasks, [self.key], given)[0]


def tasks_of(arrays: Sequence[Any], fuse: bool = True) -> Graph:
    """A `GraphNode` for each key that the arrays need, or a future if a cluster holds it."""
    import dask.array as da
    from dask.highlevelgraph import HighLevelGraph

    merged = HighLevelGraph.merge(*(array.dask for array in arrays))
    keys = list(dask.core.flatten([array.__dask_keys__() for array in arrays]))
    graph = dict(da.optimize(merged, keys) if fuse else merged.cull(set(keys)))
    futures = {key: x for key, x in _futures(merged).items() if key not in graph}
    graph |= futures  # fusing leaves them out, and a cluster forgets what no one refers to
    return {key: _node(key, graph) for key in graph}


def _futures(graph: Any) -> Graph:
    """The keys of a `HighLevelGraph` that a cluster holds."""
    return {
        key: value
        for name, layer in graph.layers.items()
        if layer.is_materialized() and not graph.dependencies[name]
        for key, value in layer.items()
        if isinstance(value, TaskRef) and value.key == key
    }


def needs_cluster(arrays: Sequence[Any]) -> bool:
    """Whether their tasks are annotated, or hold what a cluster has: futures, or a P2P shuffle."""
    layers = [layer for array in arrays for layer in array.dask.layers.values()]
    tasks = (task for layer in layers if layer.is_materialized() for task in layer.values())
    kinds = {*map(type, layers), *map(type, tasks)}
    theirs = any(kind.__module__.startswith("distributed.") for kind in kinds)
    return theirs or bool(annotated_layers(arrays))


def _node(key: Any, graph: Mapping[Any, Any]) -> Any:
    value = graph[key]
    if isinstance(value, GraphNode):
        return value
    if isinstance(value, TaskRef):
        return value if value.key == key else Alias(key, value.key)
    needs = sorted(dask.core.get_dependencies(graph, key), key=str)
    if not needs and not isinstance(value, tuple | list):
        return DataNode(key, value)
    return Task(key, Subgraph({key: value}, key, needs), *map(TaskRef, needs))


def annotated_layers(arrays: Sequence[Any]) -> list[Any]:
    """The layers that were made within `dask.annotate`."""
    layers = {name: layer for array in arrays for name, layer in array.dask.layers.items()}
    return [layer for layer in layers.values() if layer.annotations]
