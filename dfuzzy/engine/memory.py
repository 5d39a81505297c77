"""The machines that a job will run on, and the plan for their memory."""

import pydoc
from dataclasses import dataclass
from typing import Any

import dask.config
from dask.base import get_scheduler
from dask.utils import format_bytes, parse_bytes

import dfuzzy
from dfuzzy.data.grid import Sizing
from dfuzzy.data.table import Table
from dfuzzy.engine.threads import thread_count

_MIB = 2**20
PROCESS_BYTES = 400 * _MIB  # Python, the libraries and compiled kernels
USABLE_SHARE = 0.6  # of a worker's limit; Dask starts to spill at 0.6 to 0.7
COPIES = 4  # of a block that a thread is reading: stored, decoded, joined, and the next one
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
        return Sizing(self.workers * self.threads_each, largest, result_bytes)


def active_client() -> Any:
    """The `distributed.Client` that Dask would use now, or None."""
    owner = getattr(get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "scheduler_info") else None


def current_machines() -> Machines:
    """The active client's workers, or else this process."""
    client = active_client()
    if client is None:
        return Machines(1, thread_count(), _local_memory())
    while not (workers := client.scheduler_info(n_workers=-1)["workers"].values()):
        client.submit(int, pure=False).result()  # a task wakes an adaptive cluster
    memory = min(worker["memory_limit"] or _local_memory() // len(workers) for worker in workers)
    return Machines(len(workers), max(worker["nthreads"] for worker in workers), memory, client)


def _local_memory() -> int:
    if limit := dask.config.get("dfuzzy.memory-limit", None):
        return int(parse_bytes(limit))
    import psutil
    from distributed.system import memory_limit  # knows the limits of containers

    free = psutil.virtual_memory().available + psutil.Process().memory_info().rss
    return int(min(memory_limit(), free))


def check_workers(client: Any) -> None:
    """Refuse workers that lack this version of dfuzzy."""
    # A function of the standard library, which a worker without dfuzzy can still run.
    found = client.run(pydoc.locate, "dfuzzy.__version__", on_error="return")
    for address, version in found.items():
        if version != dfuzzy.__version__ and not isinstance(version, OSError):
            has = f"dfuzzy {version}" if isinstance(version, str) else "no working dfuzzy"
            raise RuntimeError(
                f"the worker at {address} has {has}; "
                f"install dfuzzy {dfuzzy.__version__} on every worker"
            )


@dataclass(frozen=True)
class Plan:
    """Which blocks stay in memory between passes. The rest are read again in each."""

    machines: Machines
    n_rows: int
    n_features: int
    block_bytes: tuple[int, ...]
    n_resident: int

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
                f"resident  {len(kept):,} blocks, {format_bytes(sum(kept))}",
                f"streamed  {len(streamed):,} blocks, {format_bytes(sum(streamed))} in each pass",
            ]
        )


def plan_memory(table: Table, machines: Machines, keep: bool = True) -> Plan:
    """Keep as many blocks as safely fit; refuse a job of which not even one read fits."""
    if not table.is_lazy:
        return Plan(machines, table.n_rows, table.width, (table.n_rows * table.row_bytes,), 1)
    sizes = tuple(size for _, _, size in table.chunks())
    read_bytes = max(*sizes, table.read_bytes)
    # One read needs its stored and its decoded form; Dask pauses a worker at 0.8 of its limit.
    needed = int((2 * read_bytes * min(machines.threads_each, len(sizes))) / 0.8)
    if needed > machines.memory_each - min(PROCESS_BYTES, machines.memory_each // 2):
        raise MemoryError(
            f"reading chunks of {format_bytes(read_bytes)} on {machines.threads_each} threads "
            f"needs {format_bytes(needed + PROCESS_BYTES)} per worker, and there is "
            f"{format_bytes(machines.memory_each)}; give workers more memory or fewer threads, "
            "or store the data in smaller chunks"
        )
    in_flight = COPIES * machines.threads_each * read_bytes
    room = machines.workers * (machines.working_bytes - in_flight)
    n_resident = 0
    while keep and n_resident < len(sizes) and (room := room - sizes[n_resident]) >= 0:
        n_resident += 1
    return Plan(machines, table.n_rows, table.width, sizes, n_resident)
