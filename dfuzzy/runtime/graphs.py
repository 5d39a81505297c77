"""Passes over a lazy table, as Dask graphs of ordinary tasks that Dask can run again."""

import pickle
import uuid
from collections.abc import Iterable, Sequence
from typing import Any

from dask.task_spec import Task, TaskRef

import dfuzzy
from dfuzzy.io.table import Place, Table
from dfuzzy.kernels.sweep import Preparation
from dfuzzy.runtime.jobs import Job, Split, Sums, merge_results, run_in_parts
from dfuzzy.runtime.memory import NO_NEEDS, Needs, current_machines, plan_memory
from dfuzzy.runtime.reads import Reads
from dfuzzy.runtime.residents import ClusterResidents, LocalResidents
from dfuzzy.runtime.workers import require_version

_MOST_GATHERED = 16
_GATHERED_BYTES = 32 * 2**20


class Branches(dict[tuple[int, int], list[Sums]]):
    """The results of runs of blocks, by (length, position): nodes of one tree over all blocks."""

    def __reduce__(self) -> tuple[Any, ...]:
        # As one string of bytes: Dask would send each of thousands of small arrays on its own.
        return _unpack, (pickle.dumps(dict(self)),)


def _unpack(packed: bytes) -> Branches:
    return Branches(pickle.loads(packed))


class _Merge:
    """Adds results along a fixed tree, so that where the blocks were changes no bit."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.jobs = jobs

    def __dask_tokenize__(self) -> str:
        return ""  # as for `_Sweep`

    def __call__(self, *parts: Branches) -> Branches:
        return self.join(parts)

    def join(self, parts: Iterable[Branches]) -> Branches:
        joined = Branches()
        for part in parts:
            for (length, position), sums in part.items():
                while (sibling := joined.pop((length, position ^ 1), None)) is not None:
                    pair = [sibling, sums] if position % 2 else [sums, sibling]
                    length, position = 2 * length, position // 2
                    sums = merge_results(self.jobs, pair)
                joined[length, position] = sums
        return joined

    def total(self, parts: Iterable[Branches]) -> list[Sums]:
        joined = self.join(parts)
        return merge_results(self.jobs, (joined[node] for node in sorted(joined, reverse=True)))


class _Sweep:
    """What a task does to some blocks. A class, so that Dask does not search its contents."""

    def __init__(
        self, preparation: Preparation, merge: _Merge, places: dict[int, Place], split: Split | None
    ) -> None:
        self.preparation, self.merge, self.places, self.split = preparation, merge, places, split
        self.version = dfuzzy.__version__

    def __dask_tokenize__(self) -> str:
        return ""  # each task has a key of its own; Dask would otherwise pickle this to hash it

    def __call__(self, *arrays: Any) -> Branches:
        require_version("a worker that has just joined", dfuzzy.__version__, self.version)
        each = len(arrays) // len(self.places)
        blocks = (
            (index, place.block(*arrays[k * each : (k + 1) * each]))
            for k, (index, place) in enumerate(self.places.items())
        )
        return self.merge.join(
            Branches(
                {(1, index): run_in_parts(block, self.preparation, self.merge.jobs, self.split)}
            )
            for index, block in blocks
        )


class LazyRows:
    """The blocks of a lazy table: some kept in memory, the others read in each pass."""

    def __init__(self, table: Table, keep: bool = True, needs: Needs = NO_NEEDS) -> None:
        self._places, self._keys, _ = zip(*table.chunks(), strict=True)
        self._row_bytes = table.row_bytes
        self.plan = plan_memory(table, current_machines(), keep, needs)
        self._residents = (
            ClusterResidents(self.plan, self._keys, Reads(table), keep)
            if self.plan.machines.client
            else LocalResidents(self.plan, self._keys, Reads(table))
        )

    def run(
        self, preparation: Preparation, jobs: Sequence[Job], split: Split | None = None
    ) -> list[Sums]:
        """One pass."""
        name, merge = uuid.uuid4().hex, _Merge(jobs)
        graph, results, n_rows = {}, [], {}
        for group in self._residents.groups():
            places = {block: self._places[block] for block in group}
            sweep = _Sweep(preparation, merge, places, split)
            inputs = [TaskRef(key) for block in group for key in self._keys[block]]
            results.append(key := (f"sweep-{name}", group[0]))
            graph[key] = Task(key, sweep, *inputs)
            n_rows[key] = sum(self.plan.block_bytes[block] for block in group) // self._row_bytes
        # In pairs, so that results are merged as they come. A few small ones are not worth a task.
        most = min(_GATHERED_BYTES // max(self.plan.needs.task_bytes, 1), _MOST_GATHERED)
        while len(results) > max(most, 1):
            parts, results = results, []
            for start in range(0, len(parts), 2):
                results.append(key := (f"merge-{name}", len(graph)))
                graph[key] = Task(key, merge, *map(TaskRef, parts[start : start + 2]))
        return merge.total(self._residents.compute(graph, results, n_rows))

    def release(self) -> None:
        """Let go of every block."""
        self._residents.release()
