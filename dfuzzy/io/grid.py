"""Choosing blocks that are neither too small to schedule nor too large to hold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Grid = tuple[tuple[int, ...], ...]

COPIES = 4  # of what a thread is reading: stored, decoded, joined, and the next one
_TARGET_BYTES = 32 * 2**20
_SMALL_BYTES = 4 * 2**20
_TINY_BYTES = 2**20
_MANY_CHUNKS = 64
_MOST_READERS = 32  # of a slab; each costs a task for every block
# The Dask layers that turn an input into a table. They only move values.
_REARRANGING = ("rechunk", "concatenate", "transpose", "getitem", "reshape", "shuffle")


@dataclass(frozen=True)
class Sizing:
    """What the machines that will hold the blocks ask of them."""

    threads: int
    largest_bytes: int
    result_bytes: int = 0  # what the work adds to each row
    memory_bytes: float = math.inf  # of one worker
    working_bytes: float = math.inf  # what one worker can spend on rows
    workers: int = 1
    reads_ahead: bool = False  # whether a thread starts a read before its last one has been used
    whole_bytes: int = 0  # chunks up to this size are not cut, even if above `largest_bytes`

    @property
    def threads_each(self) -> int:
        """How many threads a worker has."""
        return self.threads // self.workers

    @property
    def step_bytes(self) -> int:
        """How much of a slab a thread reads, or works on, at a time."""
        return min(self.largest_bytes // 2, _TARGET_BYTES)

    def reading_bytes(self, total: int) -> float:
        """What a worker can spend on reads. If all rows can stay, reading them once is cheaper."""
        spare = self.working_bytes - total / self.workers
        return spare if spare >= self.working_bytes / 4 else self.working_bytes


@dataclass(frozen=True)
class Slabs:
    """The parts in which rows are read whose chunks, taken together, are too large."""

    grid: Grid
    n_readers: int  # tasks that share out a slab's features
    held_bytes: int  # by a worker at once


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
    return joined(tuple(axes), target)


def joined(grid: Grid, target: int) -> Grid:
    """Neighbouring chunks together, up to `target` elements, along the last axes first."""
    axes = list(grid)
    for axis in reversed(range(len(axes))):
        others = math.prod(max(lengths) for k, lengths in enumerate(axes) if k != axis)
        most, sums = max(target // others, max(axes[axis])), [0]
        for length in axes[axis]:
            if sums[-1] + length > most:
                sums.append(0)
            sums[-1] += length
        axes[axis] = tuple(sums)
    return tuple(axes)


def divided(grid: Grid, row_bytes: int, sizing: Sizing) -> Grid:
    """Cut chunks that are too large for a worker, or too few to occupy the threads."""
    if math.prod(largest(grid)) * row_bytes > sizing.memory_bytes:
        return grid  # it could not be read to be cut, and the plan will refuse it
    row_bytes += sizing.result_bytes
    target = _target_rows(grid, row_bytes, sizing)
    fits = math.prod(largest(grid)) * row_bytes <= max(sizing.largest_bytes, sizing.whole_bytes)
    if fits and math.prod(map(len, grid)) >= sizing.threads:
        return grid
    return _cut(grid, target)


def _cut(grid: Grid, most_rows: int) -> Grid:
    """Each chunk in the fewest equal parts, along the first axes."""
    axes = list(grid)
    for axis, lengths in enumerate(grid):
        others = math.prod(map(max, axes)) // max(lengths)
        pieces = math.ceil(max(lengths) / max(most_rows // others, 1))
        step = math.ceil(max(lengths) / pieces)
        axes[axis] = tuple(n for length in lengths for n in regular([length], [step])[0])
    return tuple(axes)


def tiling(
    shape: Sequence[int], block_shape: Sequence[int], most_rows: int
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """A block shape near the given one, and that of tiles of consecutive rows which fill it."""
    block, tile = list(block_shape), list(block_shape)
    for axis, length in enumerate(block_shape):
        most = max(most_rows // math.prod(block_shape[axis + 1 :]), 1)
        if length <= most:
            continue
        counts = range(fewest := math.ceil(length / most), 4 * fewest)
        if length == shape[axis]:  # the last tile may be short
            tile[axis] = math.ceil(length / fewest)
        else:  # other blocks would have to be put together from these, so a divisor is better
            tile[axis] = length // next((n for n in counts if length % n == 0), fewest)
            block[axis] -= length % tile[axis]
    return tuple(block), tuple(tile)


def needs_slabs(grid: Grid, row_bytes: int, sizing: Sizing) -> bool:
    """Whether threads lack the room to read the rows of a chunk with all their features."""
    whole, total = math.prod(largest(grid)) * row_bytes, math.prod(map(sum, grid)) * row_bytes
    in_flight = COPIES * min(sizing.threads_each * whole, total)
    return whole > sizing.largest_bytes and in_flight > sizing.reading_bytes(total)


def slabs(grid: Grid, row_bytes: int, chunk_bytes: int, n_parts: int, sizing: Sizing) -> Slabs:
    """The largest slabs that fit, for rows whose features lie in `n_parts` chunks."""
    threads, total = sizing.threads_each, math.prod(map(sum, grid)) * row_bytes
    n_readers = min(n_parts, 2 * threads, _MOST_READERS) if threads > 1 else 1
    # Threads that fill one slab together need room for few; a part is held twice as it is cut.
    count = min(threads, math.ceil(2 * threads / n_readers) + 1) * (1 + sizing.reads_ahead)
    read_bytes = max(chunk_bytes, sizing.step_bytes)
    room = sizing.reading_bytes(total) - COPIES * threads * read_bytes
    if total > room:
        grid = _cut(grid, max(int(max(room / count, read_bytes)) // row_bytes, 1))
    return Slabs(grid, n_readers, min(count * math.prod(largest(grid)) * row_bytes, total))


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
