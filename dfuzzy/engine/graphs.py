"""Passes over a lazy table, as Dask graphs of ordinary tasks that Dask can run again."""

import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import dask.array as da
import dask.threaded
from dask._task_spec import convert_legacy_graph
from dask.base import get_scheduler
from dask.core import flatten
from dask.optimization import cull
from dask.task_spec import DataNode, Task, TaskRef
from dask.utils import ensure_dict, key_split

from dfuzzy.data.stored import UnreadableChunkError
from dfuzzy.data.table import Place, Table
from dfuzzy.engine.jobs import Job, Sums, merge_results, run_jobs
from dfuzzy.engine.memory import check_workers, current_machines, plan_memory
from dfuzzy.kernels.sweep import Preparation

_MERGE_FAN_IN = 16


class _Work:
    """What a task does to some blocks. A class, so that Dask does not search its contents."""

    def __init__(self, preparation: Preparation, jobs: Sequence[Job], places: list[Place]) -> None:
        self.preparation, self.jobs, self.places = preparation, jobs, places

    def __call__(self, *arrays: Any) -> list[Sums]:
        each = len(arrays) // len(self.places)
        blocks = (
            place.block(*arrays[k * each : (k + 1) * each]) for k, place in enumerate(self.places)
        )
        return self.merge(run_jobs(block, self.preparation, self.jobs) for block in blocks)

    def merge(self, results: Any) -> list[Sums]:
        return merge_results(self.jobs, results)

    def merge_each(self, *results: list[Sums]) -> list[Sums]:
        return self.merge(results)


class _NamedRead:
    """A task of the input's own graph, whose failure says which chunk it was making."""

    def __init__(self, task: Any) -> None:
        self.task, self.needs = task, list(task.dependencies)

    def __call__(self, *values: Any) -> Any:
        try:
            return self.task(dict(zip(self.needs, values, strict=True)))
        except (UnreadableChunkError, MemoryError):
            raise
        except Exception as error:
            name, *index = self.task.key
            where = f"chunk {'/'.join(map(str, index))} of {key_split(name)}"
            if isinstance(error, OSError | RuntimeError):  # as codecs and stores raise
                raise UnreadableChunkError(f"cannot read {where} ({error})") from error
            error.add_note(f"while reading {where}")
            raise


class LazyRows:
    """The blocks of a lazy table: some kept in memory, the others read in each pass."""

    def __init__(self, table: Table, keep: bool = True) -> None:
        self._table, self._keep = table, keep
        self._places, self._keys, self._sizes = zip(*table.chunks(), strict=True)
        arrays = [table.values, *table.columns.values()]
        merged = da.core.HighLevelGraph.merge(*(array.dask for array in arrays))
        optimized = da.optimize(merged, list(flatten([a.__dask_keys__() for a in arrays])))
        self._graph = convert_legacy_graph(ensure_dict(optimized))
        self._held: dict[Any, Any] = {}  # by key: futures on a cluster, arrays here
        self._workers: Any = None
        self.plan = plan_memory(table, current_machines(), keep)
        self._client = self.plan.machines.client

    def run(self, preparation: Preparation, jobs: Sequence[Job]) -> list[Sums]:
        """One pass."""
        if self._client:
            self._follow_workers()
        name = uuid.uuid4().hex
        graph, results = {}, []
        for group in self._groups():
            work = _Work(preparation, jobs, [self._places[block] for block in group])
            inputs = [TaskRef(key) for block in group for key in self._keys[block]]
            results.append(key := (f"sweep-{name}", group[0]))
            graph[key] = Task(key, work, *inputs)
        merge = _Work(preparation, jobs, [])
        while len(results) > _MERGE_FAN_IN:
            parts, results = results, []
            for start in range(0, len(parts), _MERGE_FAN_IN):
                results.append(key := (f"merge-{name}", len(graph)))
                refs = map(TaskRef, parts[start : start + _MERGE_FAN_IN])
                graph[key] = Task(key, merge.merge_each, *refs)
        graph |= self._reads([key for keys in self._keys for key in keys])
        return merge.merge(self._compute(graph, results))

    def release(self) -> None:
        """Let go of every block."""
        self._drop(list(self._held))

    def _resident_keys(self) -> list[Any]:
        return list(dict.fromkeys(k for keys in self._keys[: self.plan.n_resident] for k in keys))

    def _reads(self, keys: list[Any]) -> dict[Any, Any]:
        """The part of the input's graph that makes those of `keys` that are not held."""
        needed, _ = cull(self._graph, [key for key in keys if key not in self._held])
        for key, task in needed.items():
            if isinstance(task, Task) and isinstance(key, tuple):
                read = _NamedRead(task)
                needed[key] = Task(key, read, *map(TaskRef, read.needs))
        return dict(needed)

    def _compute(self, graph: dict[Any, Any], results: list[Any]) -> Any:
        if self._client:
            futures = self._client.get(graph, results, sync=False)
            try:
                return self._client.gather(futures)
            finally:  # a traceback would otherwise keep them, and the pass, alive
                for future in futures:
                    future.release()
        graph |= {key: DataNode(key, array) for key, array in self._held.items()}
        keep = [key for key in self._resident_keys() if key not in self._held]
        if get := get_scheduler():
            sums, kept = get(graph, [results, keep])
        else:  # on a pool of our own, so that after an error no task is left running
            with ThreadPoolExecutor(self.plan.machines.threads_each) as pool:
                sums, kept = dask.threaded.get(graph, [results, keep], pool=pool)
        self._held.update(zip(keep, kept, strict=True))
        return sums

    def _drop(self, keys: list[Any]) -> None:
        for key in keys:
            held = self._held.pop(key)
            if self._client:
                held.release()

    def _follow_workers(self) -> None:
        """Plan again when workers have come or gone."""
        workers = self._client.nthreads()
        if workers == self._workers:
            return
        if self._workers is not None:
            self.plan = plan_memory(self._table, current_machines(), self._keep)
        self._workers = workers
        check_workers(self._client)
        resident = self._resident_keys()
        self._drop(list(self._held.keys() - set(resident)))
        if keep := [key for key in resident if key not in self._held]:
            futures = self._client.get(self._reads(keep), keep, sync=False)
            self._held.update(zip(keep, futures, strict=True))

    def _groups(self) -> list[list[int]]:
        """The blocks of each task: those that lie on one worker go together, per thread."""
        leads = [keys[0] for keys in self._keys[: self.plan.n_resident]]
        holders = (
            self._client.who_has([self._held[k] for k in leads]) if self._client and leads else {}
        )
        by_worker = defaultdict(list)
        for block, keys in enumerate(self._keys):
            by_worker[min(holders.get(keys[0], ()), default=None)].append(block)
        groups = [[block] for block in by_worker.pop(None, [])]
        for blocks in by_worker.values():
            groups += self._shares(blocks)
        return sorted(groups)

    def _shares(self, blocks: list[int]) -> Iterator[list[int]]:
        # If their worker dies, a task's blocks must all fit on another beside its own.
        machines = self.plan.machines
        rounds = sum(self._sizes[block] for block in blocks) * 4 // machines.working_bytes + 1
        count = min(len(blocks), machines.threads_each * rounds)
        return (blocks[k::count] for k in range(count))
