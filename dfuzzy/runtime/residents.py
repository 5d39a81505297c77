"""The blocks that stay in memory between passes, in this process or on a cluster's workers."""

import math
import threading
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import dask.threaded
import numpy as np
from dask.base import get_scheduler
from dask.task_spec import DataNode, Task

from dfuzzy.runtime.memory import Plan, current_machines
from dfuzzy.runtime.progress import Progress, watching
from dfuzzy.runtime.reads import Reads
from dfuzzy.runtime.workers import check_workers, gather, host_worker

Keys = Sequence[tuple[Any, ...]]  # of each block's arrays


class LocalResidents:
    """Keeps the plan's blocks as the first pass reads them."""

    def __init__(self, plan: Plan, keys: Keys, reads: Reads) -> None:
        self._plan, self._keys, self._reads = plan, keys, reads
        self._held: dict[Any, Any] = {}

    def groups(self) -> list[list[int]]:
        """The blocks of each task of the next pass."""
        return [[block] for block in range(len(self._keys))]

    def compute(self, graph: dict[Any, Any], results: list[Any], n_rows: dict[Any, int]) -> Any:
        """Run tasks that take the blocks' arrays. Those in `n_rows` each sweep so many rows."""
        graph = graph | self._reads.graph(_flat(self._keys), self._held)
        graph |= {key: DataNode(key, array) for key, array in self._held.items()}
        n_kept = 0 if self._plan.is_persisted else self._plan.n_resident
        keep = [key for key in _flat(self._keys[:n_kept]) if key not in self._held]
        if not host_worker() and (get := get_scheduler()):
            sums, kept = get(graph, [results, keep])
        else:  # on a pool of our own, so that after an error no task is left running
            turns = threading.Semaphore(n_threads := self._plan.machines.threads_each)
            for key, count in n_rows.items():
                sweep = partial(_in_turn, turns, watching(), count, graph[key].func)
                graph[key] = Task(key, sweep, *graph[key].args)
            with ThreadPoolExecutor(max(self._plan.n_tasks, n_threads)) as pool:
                sums, kept = dask.threaded.get(graph, [results, keep], pool=pool)
        self._held.update(zip(keep, kept, strict=True))
        return sums

    def release(self) -> None:
        """Let go of every block."""
        self._held.clear()


class ClusterResidents:
    """Gives each worker a run of blocks that fits it, and follows workers that come and go.

    A block is an ordinary task's result, so Dask makes it again if its worker dies.
    """

    def __init__(self, plan: Plan, keys: Keys, reads: Reads, keep: bool) -> None:
        self._plan, self._keys, self._reads = plan, keys, reads
        self._keep = keep and not plan.is_persisted
        self._machines, self._client = plan.machines, plan.machines.client
        self._held: dict[int, list[Any]] = {}
        self._homes: dict[int, str] = {}
        self._workers: set[str] = set()
        self._n_passes = 0

    def groups(self) -> list[list[int]]:
        """The blocks of each task of the next pass: those on one worker go together, per thread."""
        workers = set(self._client.nthreads())
        if changed := workers != self._workers:
            self._machines, self._workers = current_machines(), workers
            check_workers(self._client)
        self._locate()
        if self._keep:
            self._settle(even_out=changed)
        self._n_passes += 1
        by_worker = defaultdict(list)
        for block in range(len(self._keys)):
            # The first pass reads, draws large samples or writes: small tasks suit all three.
            by_worker[self._homes.get(block) if self._n_passes > 1 else None].append(block)
        groups = [[block] for block in by_worker.pop(None, [])]
        for blocks in by_worker.values():
            groups += self._shares(blocks)
        return sorted(groups)

    def compute(self, graph: dict[Any, Any], results: list[Any], n_rows: dict[Any, int]) -> Any:
        """Run tasks that take the blocks' arrays. Those in `n_rows` each sweep so many rows."""
        held = set(_flat([self._keys[block] for block in self._held]))
        graph = graph | self._reads.graph(_flat(self._keys), held)
        # Using a block comes before loading another, so that lost ones do not pile up.
        futures = self._client.get(self._reads.annotated(graph), results, sync=False, priority=1)
        progress, group, counted = watching(), next(iter(n_rows))[0], 0.0

        def count(share: float) -> None:
            nonlocal counted
            if progress:
                progress.advance((share - counted) * sum(n_rows.values()))
            counted = share

        def watch() -> None:
            self._watch()
            if progress:
                count(max(self._client.run_on_scheduler(_share_done, group), counted))

        sums = gather(self._client, futures, watch)
        count(1)
        return sums

    def release(self) -> None:
        """Let go of every block."""
        for block in list(self._held):
            self._drop(block)

    def _watch(self) -> None:
        if self._held:
            self._locate()
            self._trim(self._rooms())

    def _locate(self) -> None:
        """Note where the blocks are. One that is still to be loaded stays where it was sent."""
        if self._plan.is_persisted or self._held:
            blocks = range(len(self._keys)) if self._plan.is_persisted else self._held
            leads = {block: self._keys[block][0] for block in blocks}
            holders = self._client.sync(self._client.scheduler.who_has, keys=list(leads.values()))
            for block, key in leads.items():
                if holders.get(key) and self._homes.get(block) not in holders[key]:
                    self._homes[block] = min(holders[key])

    def _rooms(self) -> dict[str, int]:
        room = self._machines.room_each(self._plan.busy_bytes)
        taken = self._plan.taken_bytes
        return {worker: room - taken.get(worker, 0) for worker in self._client.nthreads()}

    def _trim(self, rooms: dict[str, int]) -> None:
        """Drop the blocks whose worker has gone or is full, and take the others from `rooms`."""
        for block in sorted(self._held):
            home, size = self._homes[block], self._plan.block_bytes[block]
            if rooms.get(home, 0) < size:
                self._drop(block)
            else:
                rooms[home] -= size

    def _settle(self, even_out: bool) -> None:
        sizes, rooms = self._plan.block_bytes, self._rooms()
        fair = sum(sizes) / max(len(rooms), 1)
        most = math.ceil(fair) + max(sizes) if even_out else sum(sizes)
        # What is dropped now is loaded anew in the next pass, when its old copy has gone.
        waiting = [block for block in reversed(range(len(sizes))) if block not in self._held]
        self._trim({w: min(room, most) for w, room in rooms.items()})
        loads = dict.fromkeys(rooms, 0)
        for block, home in self._homes.items():
            loads[home] += sizes[block]
        for worker, load in loads.items():
            blocks = []
            while waiting and load < fair and load + sizes[waiting[-1]] <= rooms[worker]:
                blocks.append(waiting.pop())
                load += sizes[blocks[-1]]
            if blocks:
                self._load(blocks, worker)

    def _load(self, blocks: list[int], worker: str) -> None:
        keys = [list(self._keys[block]) for block in blocks]
        graph = self._reads.annotated(self._reads.graph(_flat(keys)), worker)
        futures = self._client.get(graph, keys, sync=False)
        self._held.update(zip(blocks, futures, strict=True))
        self._homes.update(dict.fromkeys(blocks, worker))

    def _drop(self, block: int) -> None:
        del self._homes[block]
        for future in self._held.pop(block):
            future.release()

    def _shares(self, blocks: list[int]) -> list[list[int]]:
        # If their worker dies, a task's blocks must all fit on another beside its own.
        total = sum(self._plan.block_bytes[block] for block in blocks)
        rounds = total * 8 // self._machines.working_bytes + 1
        count = min(len(blocks), self._machines.threads_each * rounds)
        return [part.tolist() for part in np.array_split(blocks, count)]


def _in_turn(
    turns: threading.Semaphore, progress: Progress | None, n_rows: int, sweep: Any, *arrays: Any
) -> Any:
    """A sweep, once a core is free for it: there may be more threads, to wait for reads."""
    with turns:
        sums = sweep(*arrays)
    if progress:
        progress.advance(n_rows)
    return sums


def _share_done(name: str, dask_scheduler: Any) -> float:
    """How many of a group's tasks have run. Futures of them would keep all their results."""
    states = group.states if (group := dask_scheduler.task_groups.get(name)) is not None else {}
    done = sum(states.get(state, 0) for state in ("memory", "released", "forgotten"))
    return float(done / max(sum(states.values()), 1))


def _flat(keys: Sequence[Sequence[Any]]) -> list[Any]:
    return list(dict.fromkeys(key for block in keys for key in block))
