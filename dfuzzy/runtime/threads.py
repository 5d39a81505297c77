"""Passes over rows that are in this process's memory. They never touch a scheduler."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from typing import TypeVar

import dask.config
import numpy as np
from dask.system import CPU_COUNT

from dfuzzy.kernels.sweep import Block, Preparation
from dfuzzy.runtime.jobs import Job, Split, Sums, merge_results, run_in_parts
from dfuzzy.runtime.progress import watching
from dfuzzy.runtime.workers import host_worker

T = TypeVar("T")

# In values, counting a row as eight more: less is not worth waking a thread for, and more
# would keep Ctrl-C waiting.
_SMALLEST_SLICE = 2**18
_LARGEST_SLICE = 2**26


def thread_count() -> int:
    """How many threads work in this process: Dask's `num_workers`, or all usable cores.

    A worker's task has one, since the other cores are for its other tasks.
    """
    return int(dask.config.get("num_workers", None) or (1 if host_worker() else CPU_COUNT))


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """A pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(threads, "dfuzzy")


def map_slices(
    block: Block, work: Callable[[Block, slice], T], length: int | None = None, effort: int = 1
) -> list[T]:
    """Call `work` on consecutive slices of a block (of `length` rows), on threads if large.

    `effort` is the work on a row, in ordinary passes.
    """
    return list(_each_slice(block, work, length, effort))


def _each_slice(
    block: Block, work: Callable[[Block, slice], T], length: int | None, effort: int
) -> Iterator[T]:
    """The results in order. No more are made than the threads can have in hand."""
    n_rows, n_features = block.values.shape
    size = n_rows * (n_features + 8) * effort
    threads = min(thread_count(), size // _SMALLEST_SLICE, n_rows) if size > _SMALLEST_SLICE else 1
    count = min(n_rows, threads * (1 + size // (threads * _LARGEST_SLICE)))
    edges = [*range(0, n_rows, length or -(-n_rows // count)), n_rows] if n_rows else []
    if len(edges) <= 2:
        yield work(block, slice(None))
        return

    def on_slice(start: int, stop: int) -> T:
        part = replace(block.take(slice(start, stop)), run_starts=np.array([start], np.int64))
        return work(part, slice(start, stop))

    parts, pool = deque(itertools.pairwise(edges)), _pool(thread_count(), os.getpid())
    own = parts.popleft() if len(parts) <= threads else None  # which saves waking a thread
    running: deque[Future[T]] = deque()
    while parts or running:
        while parts and len(running) <= thread_count():
            running.append(pool.submit(on_slice, *parts.popleft()))
        yield on_slice(*own) if own else running.popleft().result()
        own = None


def run_in_memory(
    block: Block,
    preparation: Preparation,
    jobs: Sequence[Job],
    length: int | None = None,
    split: Split | None = None,
) -> list[Sums]:
    """One pass over a block."""
    effort = 1 + max(job.scratch_lines for job in jobs) // 24
    progress = watching()

    def on_slice(part: Block, _: slice) -> list[Sums]:
        results = run_in_parts(part, preparation, jobs, split)
        if progress:
            progress.advance(len(part.values))
        return results

    return merge_results(jobs, _each_slice(block, on_slice, length, effort))
