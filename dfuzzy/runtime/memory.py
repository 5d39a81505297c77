"""The machines that a job will run on, and the plan for their memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import dask.config
from dask.utils import format_bytes, parse_bytes

from dfuzzy.io.grid import COPIES, Sizing, is_persisted
from dfuzzy.io.storage.chunks import is_fetched
from dfuzzy.io.table import Table
from dfuzzy.io.tasks import needs_cluster
from dfuzzy.runtime.threads import thread_count
from dfuzzy.runtime.workers import active_client, first_workers, host_worker

_MIB = 2**20
PROCESS_BYTES = 400 * _MIB  # Python, the libraries and compiled kernels
USABLE_SHARE = 0.6  # of a worker's limit; Dask starts to spill at 0.6 to 0.7
_LEAST_PROCESS_BYTES = 330 * _MIB  # the same, without a margin
_LEAST_WORKING_BYTES = 32 * _MIB
_LARGEST_BLOCK = 512 * _MIB
_FETCHES = 3  # at once for each core; a request takes about twice as long as a block's sweep
_WHOLE_BYTES = (
    32 * _MIB
)  # a chunk is decoded whole anyway, so cutting a smaller one only adds tasks


@dataclass(frozen=True)
class Needs:
    """The memory that a fit takes beside the rows."""

    client_bytes: int = 0  # in the calling process: the sample and its copies
    task_bytes: int = 0  # in each running task: scratch and partial sums
    drawn_bytes: int = 0  # the most rows that a task, or a merged result, holds for the sample
    pooled_bytes: int = 0  # of the large sample, which is held once in parts and once whole
    scratch_bytes: int = 0  # the part of `task_bytes` that a task frees when it ends
    drawn_in_all: int | None = None  # the most that all results hold for the sample, if known

    @property
    def sample_bytes(self) -> int:
        """What both samples take in the calling process."""
        return self.client_bytes + 2 * self.pooled_bytes


NO_NEEDS = Needs()


@dataclass(frozen=True)
class Machines:
    """A cluster's workers, or this process. Unequal workers count as the smallest."""

    workers: int
    threads_each: int
    memory_each: int
    client: Any = None

    @property
    def working_bytes(self) -> int:
        """What each worker can spend on blocks."""
        return max(int(USABLE_SHARE * self.memory_each) - PROCESS_BYTES, _LEAST_WORKING_BYTES)

    def sizing(self, result_bytes: int = 0) -> Sizing:
        """The blocks that suit these machines: those in flight take at most half the room."""
        largest = min(self.working_bytes // (2 * COPIES * self.threads_each), _LARGEST_BLOCK)
        return Sizing(
            self.workers * self.threads_each,
            largest,
            result_bytes,
            self.memory_each,
            self.working_bytes,
            self.workers,
            reads_ahead=bool(self.client),
            whole_bytes=0 if result_bytes else _WHOLE_BYTES,
        )

    def room_each(self, busy_bytes: int) -> int:
        """What each worker can keep, beside what its running tasks hold."""
        return self.working_bytes - busy_bytes


def current_machines() -> Machines:
    """The active client's workers, or else this process."""
    client = active_client()
    return _cluster(client) if client else _this_process()


def _cluster(client: Any) -> Machines:
    workers = first_workers(client).values()
    memory = min(worker["memory_limit"] or _local_memory() // len(workers) for worker in workers)
    return Machines(len(workers), max(worker["nthreads"] for worker in workers), memory, client)


def _this_process() -> Machines:
    return Machines(1, thread_count(), _local_memory())


def _local_memory() -> int:
    if limit := dask.config.get("dfuzzy.memory-limit", None):
        return int(parse_bytes(limit))
    if (worker := host_worker()) and (limit := worker.memory_manager.memory_limit):
        process = min(limit, PROCESS_BYTES / USABLE_SHARE)  # the worker's tasks share the rest
        return int(process + (limit - process) / worker.state.nthreads)
    import psutil
    from distributed.system import memory_limit  # knows the limits of containers

    used = psutil.Process().memory_info().rss
    free = min(memory_limit() - used, psutil.virtual_memory().available)
    return int(max(free, 0) + min(used, PROCESS_BYTES))


def _taken_bytes(client: Any) -> dict[str, int]:
    """What each worker holds already, for other work."""
    held = client.has_what()
    sizes = client.nbytes(summary=False) if any(held.values()) else {}
    return {worker: sum(sizes.get(key, 0) for key in keys) for worker, keys in held.items()}


@dataclass(frozen=True)
class Plan:
    """How many blocks stay in memory between passes. The rest are read again in each."""

    machines: Machines
    n_rows: int
    n_features: int
    block_bytes: tuple[int, ...]
    n_resident: int
    is_persisted: bool = False  # the input is in memory already, and is used where it lies
    read_bytes: int = 0  # the most that one task reads
    taken_bytes: Mapping[str, int] = field(default_factory=dict)
    needs: Needs = NO_NEEDS
    n_tasks: int = 1  # that a worker runs at once
    slab_bytes: int = 0  # that a worker holds at once

    @property
    def flight_bytes(self) -> int:
        """What a worker's threads are reading at once."""
        return min(self.n_tasks * self.read_bytes, sum(self.block_bytes))

    @property
    def work_bytes(self) -> int:
        """What a worker holds for the fit, beside the rows."""
        # Results are merged along a binary tree, so one can wait on each of its levels.
        waiting = (len(self.block_bytes) - 1).bit_length()
        own = 0 if self.machines.client else self.needs.client_bytes
        n_results = self.n_tasks + waiting
        drawn = min(n_results * self.needs.drawn_bytes, sum(self.block_bytes))  # no row twice
        drawn = min(drawn, self.needs.drawn_in_all or drawn)
        sums = n_results * self.needs.task_bytes - waiting * self.needs.scratch_bytes
        return sums + drawn + own + 2 * self.needs.pooled_bytes

    @property
    def busy_bytes(self) -> int:
        """What a worker holds beside its resident blocks."""
        return COPIES * self.flight_bytes + self.slab_bytes + self.work_bytes

    @property
    def peak_bytes(self) -> int:
        """The most that the fit makes each worker hold, or this process if there are none."""
        kept = self.block_bytes[: self.n_resident]
        share = min(sum(kept), sum(kept) // self.machines.workers + max(kept, default=0))
        return PROCESS_BYTES + self.busy_bytes + share

    def _lines(self) -> dict[str, str]:
        machines, sizes = self.machines, self.block_bytes
        kept, streamed = sizes[: self.n_resident], sizes[self.n_resident :]
        where = f"{machines.workers} workers, each" if machines.client else "this process"
        return {
            "data": f"{self.n_rows:,} rows x {self.n_features} features, "
            f"{format_bytes(sum(sizes))}",
            "runs on": f"{where} with {machines.threads_each} threads and "
            f"{format_bytes(machines.memory_each)}",
            "blocks": f"{len(sizes):,}, of at most {format_bytes(max(sizes))}",
            "resident": f"{len(kept):,} blocks, {format_bytes(sum(kept))}"
            + ", in memory already" * self.is_persisted,
            "streamed": f"{len(streamed):,} blocks, {format_bytes(sum(streamed))} in each pass",
            "sample": f"{format_bytes(self.needs.sample_bytes)} in this process",
            "sums": f"{format_bytes(self.needs.task_bytes)} for each task, with its scratch",
            "peak": f"{format_bytes(self.peak_bytes)} "
            + ("on each worker" if machines.client else "in this process"),
        }

    def __repr__(self) -> str:
        return "\n".join(f"{name:10}{text}" for name, text in self._lines().items())

    def _repr_html_(self) -> str:
        left = 'style="text-align: left"'
        rows = (
            f"<tr><th {left}>{k}</th><td {left}>{x}</td></tr>" for k, x in self._lines().items()
        )
        return f"<table>{''.join(rows)}</table>"


def plan_memory(
    table: Table, machines: Machines, keep: bool = True, needs: Needs = NO_NEEDS
) -> Plan:
    """Keep as many blocks as safely fit; refuse a job that does not fit even if none is kept."""
    if not table.is_lazy:
        return _plan_in_memory(table, needs)
    if host_worker() and needs_cluster([table.values, *table.columns.values()]):
        from distributed import get_client

        machines = _cluster(get_client())
    sizes = tuple(size for _, _, size in table.chunks())
    n_tasks = min(machines.threads_each, len(sizes))
    plan = Plan(machines, table.n_rows, table.width, sizes, 0, needs=needs, n_tasks=n_tasks)
    if is_persisted(table.values, on_cluster=bool(machines.client)):
        return _checked(replace(plan, n_resident=len(sizes), is_persisted=True))
    read_bytes = max(*sizes, table.read_bytes)
    plan = _checked(replace(plan, read_bytes=read_bytes, slab_bytes=table.slab_bytes))
    if not machines.client and is_fetched(table.values):
        # Further threads wait for the network, as many as there is room for.
        counts = range(min(_FETCHES * n_tasks, len(sizes)), n_tasks, -1)
        wider = (replace(plan, n_tasks=count) for count in counts)
        plan = next((x for x in wider if x.peak_bytes <= 0.8 * machines.memory_each), plan)
    taken = _taken_bytes(machines.client) if keep and machines.client else {}
    n_resident = 0
    for used in list(taken.values()) or [0] * machines.workers:
        room = machines.room_each(plan.busy_bytes) - used
        while keep and n_resident < len(sizes) and (room := room - sizes[n_resident]) >= 0:
            n_resident += 1
    return replace(plan, n_resident=n_resident, taken_bytes=taken)


def require_room_in_memory(table: Table, needs: Needs) -> None:
    """Refuse a fit on rows in memory whose own needs do not fit."""
    # Finding the free memory takes longer than a small fit.
    if needs.client_bytes + thread_count() * needs.task_bytes > _LEAST_WORKING_BYTES:
        _plan_in_memory(table, needs)


def _plan_in_memory(table: Table, needs: Needs) -> Plan:
    machines, sizes = _this_process(), (table.n_rows * table.row_bytes,)
    plan = Plan(machines, table.n_rows, table.width, sizes, 1, True, needs=needs)
    return _checked(replace(plan, n_tasks=machines.threads_each))


def _checked(plan: Plan) -> Plan:
    """The plan, unless its reads and its needs alone exceed the memory."""
    machines, needs, read_bytes = plan.machines, plan.needs, plan.read_bytes
    if machines.client and needs.sample_bytes > max(free := _local_memory(), _LEAST_WORKING_BYTES):
        raise MemoryError(
            f"the sample needs {format_bytes(needs.sample_bytes)} in this process, and there is "
            f"{format_bytes(free)}; use more memory here, or fewer clusters or features"
        )
    process = _LEAST_PROCESS_BYTES
    if not machines.client:  # nothing pauses threads, so a low limit only makes them stream
        process = min(process, machines.memory_each // 3)
    # One read needs its stored and its decoded form; Dask pauses a worker at 0.8 of its limit.
    reading = 2 * plan.flight_bytes + plan.slab_bytes
    if (needed := int((process + reading + plan.work_bytes) / 0.8)) <= machines.memory_each:
        return plan
    if reading >= plan.work_bytes:
        job = f"reading chunks of {format_bytes(read_bytes)}"
        remedy = "store the data in smaller chunks"
    else:
        job = f"holding {format_bytes(plan.work_bytes)} of sample and sums"
        remedy = "fit fewer clusters or features"
    raise MemoryError(
        f"{job} on {machines.threads_each} threads needs {format_bytes(needed)}"
        f"{' per worker' if machines.client else ''}, and there is "
        f"{format_bytes(machines.memory_each)}; use more memory or fewer threads, or {remedy}"
    )
