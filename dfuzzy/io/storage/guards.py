"""Giving the zarr arrays in a user's Dask graph the checks of those that dfuzzy opens."""

import sys
from typing import Any

from dask.base import is_dask_collection
from dask.task_spec import DataNode, Task

from dfuzzy.io.storage.chunks import NamedChunks


def guarded(array: Any) -> Any:
    """A Dask array that fails if a zarr array that its tasks are given is gone or unseen."""
    if "zarr" not in sys.modules or not is_dask_collection(array):
        return array
    import dask.array as da
    from dask.highlevelgraph import HighLevelGraph

    graph = array.dask
    layers = {name: _guarded_layer(name, graph.layers) for name in graph.layers}
    if all(layer is graph.layers[name] for name, layer in layers.items()):
        return array
    return da.Array(
        HighLevelGraph(layers, graph.dependencies), array.name, array.chunks, meta=array
    )


def _guarded_layer(name: str, layers: Any) -> Any:
    from dask.blockwise import Blockwise
    from dask.highlevelgraph import MaterializedLayer

    layer = layers[name]
    if isinstance(layer, Blockwise):
        task, indices = _swapped(layer.task), _swapped(layer.indices)
        if task is layer.task and indices is layer.indices:
            return layer
        same = ("numblocks", "concatenate", "new_axes", "output_blocks", "annotations", "io_deps")
        options = {option: getattr(layer, option) for option in same}
        return Blockwise(layer.output, layer.output_indices, task, indices, **options)
    if not layer.is_materialized():
        return layer
    changed = {key: new for key, old in layer.items() if (new := _swapped(old)) is not old}
    if name in changed and _is_only_sliced(layers.get(name.removeprefix("original-"))):
        changed[name] = NamedChunks.of_zarr(changed[name])
    return MaterializedLayer({**layer, **changed}, layer.annotations) if changed else layer


def _is_only_sliced(reader: Any) -> bool:
    """Whether a layer is `from_array`'s own, which asks nothing of its source but slices."""
    function = getattr(getattr(reader, "task", None), "func", None)
    return getattr(function, "__module__", None) == "dask.array.core"


def _swapped(value: Any) -> Any:
    """A task or an argument with its zarr arrays replaced; the same object if it has none."""
    from dfuzzy.io.storage.presence import insisting

    if type(value) is tuple:
        parts = tuple(map(_swapped, value))
        return value if all(new is old for new, old in zip(parts, value, strict=True)) else parts
    if isinstance(value, DataNode):
        inner = _swapped(value.value)
        return value if inner is value.value else DataNode(value.key, inner)
    if type(value) is Task:
        before = value.args, tuple(value.kwargs.items())
        if (after := _swapped(before)) is before:
            return value
        return Task(value.key, value.func, *after[0], **dict(after[1]))
    return insisting(value)
