"""The machines that a job will run on, and the plan for their memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import dask.config
from dask.utils import format_bytes, parse_bytes

from dfuzzy.io.grid import Sizing, is_persisted
from dfuzzy.io.table import Table
from dfuzzy.runtime.threads import thread_count
from dfuzzy.runtime.workers import active_client, first_workers

_MIB = 2**20
PROCESS_BYTES = 400 * _MIB  # Python, the libraries and compiled kernels
USABLE_SHARE = 0.6  # of a worker's limit; Dask starts to spill at 0.6 to 0.7
COPIES = 4  # of a block that a thread is reading: stored, decoded, joined, and the next one
_LEAST_PROCESS_BYTES = 330 * _MIB  # the same, without a margin
_LEAST_WORKING_BYTES = 32 * _MIB
_LARGEST_BLOCK = 512 * _MIB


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
        return Sizing(self.workers * self.threads_each, largest, result_bytes, self.memory_each)

    def room_each(self, read_bytes: int) -> int:
        """What each worker can keep, beside the reads that its threads have in flight."""
        return self.working_bytes - COPIES * self.threads_each * read_bytes


def current_machines() -> Machines:
    """The active client's workers, or else this process."""
    client = active_client()
    if client is None:
        return _this_process()
    workers = first_workers(client).values()
    memory = min(worker["memory_limit"] or _local_memory() // len(workers) for worker in workers)
    return Machines(len(workers), max(worker["nthreads"] for worker in workers), memory, client)


def _this_process() -> Machines:
    return Machines(1, thread_count(), _local_memory())


def _local_memory() -> int:
    if limit := dask.config.get("dfuzzy.memory-limit", None):
        return int(parse_bytes(limit))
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

    def __str__(self) -> str:
        machines, sizes = self.machines, self.block_bytes
        kept, streamed = sizes[: self.n_resident], sizes[self.n_resident :]
        where = f"{machines.workers} workers, each" if machines.client else "this process"
        return "\n".join(
            [
                f"data      {self.n_rows:,} rows x {self.n_features} features, "
                f"{format_bytes(sum(sizes))}",
                f"runs on   {where} with {machines.threads_each} threads and "
                f"{format_bytes(machines.memory_each)}",
                f"blocks    {len(sizes):,}, of at most {format_bytes(max(sizes))}",
                f"resident  {len(kept):,} blocks, {format_bytes(sum(kept))}"
                + ", in memory already" * self.is_persisted,
                f"streamed  {len(streamed):,} blocks, {format_bytes(sum(streamed))} in each pass",
            ]
        )


def plan_memory(table: Table, machines: Machines, keep: bool = True) -> Plan:
    """Keep as many blocks as safely fit; refuse a job of which not even one read fits."""
    shape = table.n_rows, table.width
    if not table.is_lazy:
        return Plan(_this_process(), *shape, (table.n_rows * table.row_bytes,), 1, True)
    sizes = tuple(size for _, _, size in table.chunks())
    if is_persisted(table.values, on_cluster=bool(machines.client)):
        return Plan(machines, *shape, sizes, len(sizes), True)
    read_bytes = max(*sizes, table.read_bytes)
    _require_room(machines, read_bytes, n_reads=-(-sum(sizes) // read_bytes))
    taken = _taken_bytes(machines.client) if keep and machines.client else {}
    n_resident = 0
    for used in list(taken.values()) or [0] * machines.workers:
        room = machines.room_each(read_bytes) - used
        while keep and n_resident < len(sizes) and (room := room - sizes[n_resident]) >= 0:
            n_resident += 1
    return Plan(machines, *shape, sizes, n_resident, False, read_bytes, taken)


def _require_room(machines: Machines, read_bytes: int, n_reads: int) -> None:
    # One read needs its stored and its decoded form; Dask pauses a worker at 0.8 of its limit.
    process = _LEAST_PROCESS_BYTES
    if not machines.client:  # nothing pauses threads, so a low limit only makes them stream
        process = min(process, machines.memory_each // 3)
    needed = int((process + 2 * read_bytes * min(machines.threads_each, n_reads)) / 0.8)
    if needed > machines.memory_each:
        each = " per worker" if machines.client else ""
        raise MemoryError(
            f"reading chunks of {format_bytes(read_bytes)} on {machines.threads_each} threads "
            f"needs {format_bytes(needed)}{each}, and there is "
            f"{format_bytes(machines.memory_each)}; use more memory or fewer threads, "
            "or store the data in smaller chunks"
        )
