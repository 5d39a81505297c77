"""Choosing blocks that are neither too small to schedule nor too large to hold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Grid = tuple[tuple[int, ...], ...]

_TARGET_BYTES = 32 * 2**20
_SMALL_BYTES = 4 * 2**20
_TINY_BYTES = 2**20
_MANY_CHUNKS = 64
# The Dask layers that turn an input into a table. They only move values.
_REARRANGING = ("rechunk", "concatenate", "transpose", "getitem", "reshape", "shuffle")


@dataclass(frozen=True)
class Sizing:
    """What the machines that will hold the blocks ask of them."""

    threads: int
    largest_bytes: int
    result_bytes: int = 0  # what the work adds to each row
    memory_bytes: float = math.inf  # of one worker


def regular(shape: Sequence[int], chunk_shape: Sequence[int]) -> Grid:
    """Equal chunks, with a shorter last one."""
    return tuple(
        (step,) * (size // step) + (size % step,) * bool(size % step)
        for size, step in zip(shape, chunk_shape, strict=True)
    )


def largest(grid: Grid) -> tuple[int, ...]:
    """The shape that holds any chunk of a grid."""
    return tuple(map(max, grid))


def _target_rows(grid: Grid, row_bytes: int, sizing: Sizing) -> int:
    share = math.prod(map(sum, grid)) * row_bytes // (4 * sizing.threads)
    target = min(max(share, _SMALL_BYTES), _TARGET_BYTES, sizing.largest_bytes)
    return max(1, target // row_bytes)


def grouped(grid: Grid, row_bytes: int, sizing: Sizing) -> Grid:
    """Join neighbouring chunks, whole, if they are small."""
    row_bytes += sizing.result_bytes
    target = _target_rows(grid, row_bytes, sizing)
    axes = [tuple(filter(None, lengths)) for lengths in grid]
    if math.prod(sum(lengths) / len(lengths) for lengths in axes) * 2 > target:
        return tuple(axes)
    for axis in reversed(range(len(axes))):
        others = math.prod(max(lengths) for k, lengths in enumerate(axes) if k != axis)
        most, joined = max(target // others, max(axes[axis])), [0]
        for length in axes[axis]:
            if joined[-1] + length > most:
                joined.append(0)
            joined[-1] += length
        axes[axis] = tuple(joined)
    return tuple(axes)


def divided(grid: Grid, row_bytes: int, sizing: Sizing) -> Grid:
    """Cut chunks that are too large for a worker, or too few to occupy the threads."""
    if math.prod(largest(grid)) * row_bytes > sizing.memory_bytes:
        return grid  # it could not be read to be cut, and the plan will refuse it
    row_bytes += sizing.result_bytes
    target = _target_rows(grid, row_bytes, sizing)
    fits = math.prod(largest(grid)) * row_bytes <= sizing.largest_bytes
    if fits and math.prod(map(len, grid)) >= sizing.threads:
        return grid
    axes = list(grid)
    for axis, lengths in enumerate(grid):
        pieces = math.ceil(math.prod(map(max, axes)) / target)
        step = math.ceil(max(lengths) / pieces)
        axes[axis] = sum((regular([length], [step])[0] for length in lengths), ())
    return tuple(axes)


def is_persisted(array: Any, on_cluster: bool) -> bool:
    """Whether a Dask array's values, perhaps in other chunks, are in memory where it will run.

    On a cluster, many tiny chunks do not count: a joined copy costs less than scheduling them.
    """
    from dask.task_spec import DataNode, TaskRef

    graph = array.dask
    for name, layer in graph.layers.items():
        if graph.dependencies[name]:
            if not name.startswith(_REARRANGING):
                return False
        elif not layer.is_materialized() or (on_cluster and _is_in_crumbs(array, len(layer))):
            return False
        else:
            chunks = (x.value if isinstance(x, DataNode) else x for x in layer.values())
            if not all(isinstance(x, TaskRef if on_cluster else np.ndarray) for x in chunks):
                return False
    return True


def _is_in_crumbs(array: Any, n_chunks: int) -> bool:
    return n_chunks > _MANY_CHUNKS and array.nbytes < n_chunks * _TINY_BYTES
