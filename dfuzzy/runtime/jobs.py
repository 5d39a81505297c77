"""What a pass computes: jobs that share each read of a block, and procedures that ask for them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Sequence
from functools import reduce
from typing import TypeVar

import numpy as np

from dfuzzy.kernels.sweep import Block, Preparation, Sweep

T = TypeVar("T")
Sums = dict[str, np.ndarray]
Split = Callable[[Block], Iterable[Block]]  # cuts a block into parts, for jobs with large results


class Job(ABC):
    """Something to compute from every block and reduce over them. It travels to the workers."""

    @property
    def scratch_lines(self) -> int:
        """How many numbers its steps keep for each row, if that is many."""
        return 0

    @abstractmethod
    def bind(self, sweep: Sweep) -> Sums:
        """Add steps to a sweep, and return the arrays that running it will fill."""

    def finish(self, block: Block, sums: Sums) -> Sums:
        """Turn what the sweep filled into the block's result."""
        return sums

    def merge(self, first: Sums, second: Sums) -> Sums:
        """Combine the results of two sets of blocks."""
        return {name: first[name] + second[name] for name in first}


# A generator that yields the jobs of its next pass and receives their results. Procedures know
# nothing of where the rows are, and several can share their passes.
Procedure = Generator[list[Job], list[Sums], T]


def run_jobs(block: Block, preparation: Preparation, jobs: Sequence[Job]) -> list[Sums]:
    """Run jobs on a block, in one sweep."""
    sweep = Sweep(block, preparation, max(job.scratch_lines for job in jobs))
    bound = [job.bind(sweep) for job in jobs]
    sweep.run()
    return [job.finish(block, sums) for job, sums in zip(jobs, bound, strict=True)]


def run_in_parts(
    block: Block, preparation: Preparation, jobs: Sequence[Job], split: Split | None
) -> list[Sums]:
    """Run jobs on a block, in a sweep for each of its parts."""
    parts = split(block) if split else [block]
    return merge_results(jobs, (run_jobs(part, preparation, jobs) for part in parts))


def merge_results(jobs: Sequence[Job], results: Iterable[list[Sums]]) -> list[Sums]:
    """Reduce the results of several blocks, in their order."""

    def merge(first: list[Sums], second: list[Sums]) -> list[Sums]:
        return [job.merge(*pair) for job, *pair in zip(jobs, first, second, strict=True)]

    return reduce(merge, results)


def together(procedures: Sequence[Procedure[T]]) -> Procedure[list[T]]:
    """Advance procedures side by side, so that each pass serves all that are still running."""
    outcomes: dict[int, T] = {}
    answers: dict[int, list[Sums] | None] = dict.fromkeys(range(len(procedures)))
    while True:
        asked = {}
        for index, answer in answers.items():
            try:
                asked[index] = procedures[index].send(answer)  # type: ignore[arg-type]
            except StopIteration as stop:
                outcomes[index] = stop.value
        if not asked:
            return [outcomes[index] for index in range(len(procedures))]
        results = iter((yield [job for jobs in asked.values() for job in jobs]))
        answers = {index: [next(results) for _ in jobs] for index, jobs in asked.items()}


def drive(procedure: Procedure[T], run: Callable[[list[Job]], list[Sums]]) -> T:
    """Take a procedure to its end, with `run` making the passes."""
    try:
        jobs = next(procedure)
        while True:
            jobs = procedure.send(run(jobs))
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
