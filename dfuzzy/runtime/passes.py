"""Counted passes over a table, wherever its rows are."""

import logging
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import TracebackType

from dfuzzy.io.table import Table
from dfuzzy.kernels.sweep import Block, Preparation
from dfuzzy.runtime.jobs import Job, Split, Sums
from dfuzzy.runtime.memory import NO_NEEDS, Needs, require_room_in_memory
from dfuzzy.runtime.progress import Progress
from dfuzzy.runtime.threads import run_in_memory

logger = logging.getLogger("dfuzzy")


def single_pass(
    table: Table,
    preparation: Preparation,
    jobs: Sequence[Job],
    length: int | None = None,
    split: Split | None = None,
) -> list[Sums]:
    """One pass that keeps nothing. A table in memory is taken `length` rows at a time."""
    if not table.is_lazy:
        return run_in_memory(table.as_block(), preparation, jobs, length, split)
    from dfuzzy.runtime.graphs import LazyRows

    return LazyRows(table, keep=False).run(preparation, jobs, split)


class Passes:
    """Makes passes, and on leaving its `with` block releases all that it kept in memory."""

    def __init__(
        self, table: Table, verbose: bool = False, needs: Needs = NO_NEEDS, keep: bool = True
    ) -> None:
        self.table = table
        self.count = int(table.counted)
        self._progress = Progress(verbose) if verbose or logger.isEnabledFor(logging.INFO) else None
        self._showing = ExitStack()
        self._lazy = None
        if table.is_lazy:
            from dfuzzy.runtime.graphs import LazyRows

            self._lazy = LazyRows(table, keep, needs)
        else:
            require_room_in_memory(table, needs)
            self._block = table.as_block()

    def __enter__(self) -> "Passes":
        if self._progress:
            self._showing.enter_context(self._progress.shown())
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self._showing.close()
        if self._lazy:
            self._lazy.release()
            traceback.clear_frames(trace)  # a notebook keeps the last error, and so their blocks

    def run(
        self, preparation: Preparation, jobs: Sequence[Job], rows: Block | None = None
    ) -> list[Sums]:
        """One pass over the table, or over `rows`, a copy of all of it that counts."""
        with self._counted() as results:
            if self._lazy and rows is None:
                results += self._lazy.run(preparation, jobs)
            else:
                results += run_in_memory(rows or self._block, preparation, jobs)
        return results

    def run_split(
        self,
        table: Table,
        preparation: Preparation,
        jobs: Sequence[Job],
        split: Split | None,
        length: int,
    ) -> list[Sums]:
        """As `single_pass`. Only the table itself, and no other cut of it, has resident blocks."""
        if table is not self.table or not self._lazy:
            return self.run_other(lambda: single_pass(table, preparation, jobs, length, split))
        with self._counted() as results:
            results += self._lazy.run(preparation, jobs, split)
        return results

    def run_other(self, make: Callable[[], list[Sums]]) -> list[Sums]:
        """Count a pass that reads the rows in its own way, and let it have all the memory."""
        if self._lazy:
            self._lazy.release()
        with self._counted() as results:
            results += make()
        return results

    @contextmanager
    def _counted(self) -> Iterator[list[Sums]]:
        started, results = time.perf_counter(), list[Sums]()
        if self._progress:
            self._progress.begin(f"pass {self.count + 1}", self.table.n_rows)
        yield results
        self.count += 1
        if self._progress:
            message = f"pass {self.count}: {time.perf_counter() - started:.2f} s"
            if objectives := [sums["objective"].sum() for sums in results if "objective" in sums]:
                message += f", objective {min(objectives):.8g}"
            self._progress.begin("on the sample", after=message)
