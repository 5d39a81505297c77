"""The rows of a fit: their survey, and the passes that its procedures ask for."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np

from dfuzzy.fitting.checkpoint import Checkpoint
from dfuzzy.fitting.fitted import Fitted
from dfuzzy.fitting.policy import MOST_COSTED, large_sample_stride, sample_size
from dfuzzy.fitting.rule import Assessment
from dfuzzy.fitting.samples import Overview, ScaledSample
from dfuzzy.fitting.scaling import Treatment
from dfuzzy.fitting.solver import Solution
from dfuzzy.fitting.summary import Summary
from dfuzzy.fitting.survey import take_survey
from dfuzzy.io.table import Table
from dfuzzy.kernels.sweep import Preparation
from dfuzzy.runtime.jobs import Job, Procedure, Sums, drive, together
from dfuzzy.runtime.memory import Needs, current_machines
from dfuzzy.runtime.passes import Passes

T = TypeVar("T")

_SAMPLE_COPIES = 3  # in the calling process: as drawn, scaled, and one more to work on
_SCRATCH_BYTES = 2**13
_STATE_COPIES = 32  # the solver's past states and steps, and those of rival starts


class Output(Protocol):
    """Writes a result in a fit's closing pass. If called again, it discards what it wrote."""

    def __call__(
        self, fitted: Fitted, passes: Passes, preparation: Preparation, jobs: Sequence[Job]
    ) -> list[Sums]:
        """Make a pass that also runs `jobs`, and return their results."""


@dataclass(frozen=True)
class Task:
    """A table, and what is to be fitted to it in shared passes."""

    table: Table
    treatment: Treatment
    shapes: Sequence[tuple[int, int]]  # of each model's state, roughly
    contexts: Sequence[str | None]  # each model's column
    seed: int
    checkpoint: str | os.PathLike[str] | None = None
    identities: Any = None  # the models' parameters, for the checkpoint
    verbose: bool = False

    @property
    def sample_size(self) -> int:
        """The rows to draw for each context."""
        return sample_size(self.table.n_rows, self.table.width, max(self.shapes)[0])

    @cached_property
    def stride(self) -> int | None:
        """That of the large sample. It saves reads, and so is only for one model on lazy rows."""
        table = self.table
        if not table.is_lazy or len(self.shapes) > 1 or table.n_rows <= self.sample_size:
            return None
        memory = current_machines().memory_each
        return large_sample_stride(table.n_rows, table.row_bytes + 4, self.sample_size, memory)

    @property
    def needs(self) -> Needs:
        """The memory that the samples, the clusters and their sums take."""
        table, n_samples = self.table, len(set(self.contexts))
        drawn = min(self.sample_size, table.n_rows) * n_samples
        states = 8 * sum(count * width for count, width in self.shapes)
        client = _SAMPLE_COPIES * 8 * drawn * table.width + _STATE_COPIES * states
        # A task has the states and their sums, and for each cluster a few lines of a tile.
        scratch = _SCRATCH_BYTES * sum(min(count, MOST_COSTED) for count, _ in self.shapes)
        large = table.n_rows // self.stride * (table.row_bytes + 4) if self.stride else 0
        # Without weights each block draws only its share, which merging and sending then copy.
        drawn_bytes = drawn * table.row_bytes
        in_all = None if table.columns else _SAMPLE_COPIES * drawn_bytes
        return Needs(client, 2 * states + scratch, drawn_bytes, large, scratch, in_all)


class SurveyedRows:
    """A table after its opening pass."""

    def __init__(self, task: Task, passes: Passes, checkpoint: Checkpoint | None) -> None:
        table, seed = task.table, checkpoint.seed if checkpoint else task.seed
        raw, contexts = task.treatment.raw(table), list(dict.fromkeys(task.contexts))
        survey = take_survey(table, passes, raw, task.sample_size, seed, contexts, task.stride)
        if checkpoint:
            checkpoint.match(survey)
        scaling = task.treatment.scaling(table, survey)
        self._task, self._passes, self._checkpoint = task, passes, checkpoint
        self._preparation = task.treatment.for_fit(table, scaling, survey)
        samples = {x: ScaledSample(survey.samples[x], self._preparation, x) for x in contexts}
        progress = checkpoint.progress() if checkpoint else None
        self.overviews = [
            replace(Overview.of(survey, scaling, samples[context], count, seed), progress=progress)
            for context, (count, _) in zip(task.contexts, task.shapes, strict=True)
        ]
        # Small lazy data has all come here as the sample, and need not trouble a scheduler again.
        is_here = table.is_lazy and self.overviews[0].is_complete and len(contexts) == 1
        self._copy = self.overviews[0].sample.sample.block if is_here else None

    def drive(self, procedures: Sequence[Procedure[T]]) -> list[T]:
        """Take procedures to their ends, in shared passes."""
        return drive(together(procedures), self._make_pass)

    def assess(
        self,
        solutions: Sequence[Solution],
        *,
        summarize: bool = False,
        output: Output | None = None,
    ) -> list[tuple[Fitted, Sums]]:
        """The closing pass: each solution's record, with its `Summary` or any `labels`.

        The pass also makes a solution's check, and writes `output`. If the check fails, the solver
        goes on and the pass is made again.
        """
        while check := solutions[0].check:
            (hope,) = solutions  # models that share their passes have no checks
            found = None
            if not (results := self._checkpoint and self._checkpoint.replay([check.job])):
                found, results = self._close(solutions, summarize, output, [check.job])
                if self._checkpoint:
                    self._checkpoint.record([check.job], results)
            (solution,) = solutions = self.drive([check.resume(results[0])])
            if found and np.array_equal(solution.state, hope.state):
                ending = np.array(solution.history), solution.converged
                return [(replace(x, history=ending[0], converged=ending[1]), y) for x, y in found]
        return self._close(solutions, summarize, output, [])[0]

    def _close(
        self,
        solutions: Sequence[Solution],
        summarize: bool,
        output: Output | None,
        checks: Sequence[Job],
    ) -> tuple[list[tuple[Fitted, Sums]], list[Sums]]:
        table, jobs = self._task.table, list[Any]()
        records = [self._record(solution) for solution in solutions]
        for solution, fitted in zip(solutions, records, strict=True):
            labels = None if table.is_lazy or summarize else np.empty(table.n_rows, np.int32)
            jobs.append(Assessment(solution.rule, fitted.state, labels))
        jobs += [Summary(job.rule, job.state) for job in jobs if summarize]
        if output:
            results = output(records[0], self._passes, self._preparation, [*jobs, *checks])
        else:
            results = self._passes.run(self._preparation, [*jobs, *checks])
        found = []
        for k, (fitted, job, sums) in enumerate(zip(records, jobs, results, strict=False)):
            fitted = replace(
                fitted,
                objective=float(sums["objective"].sum()) + fitted.rule.penalty(fitted.state),
                sizes=sums["sizes"],
                n_noise=int(sums["counted"][0] - sums["sizes"].sum()),
                n_passes=self._passes.count,
            )
            labelled = {} if job.labels is None else {"labels": job.labels}
            found.append((fitted, results[len(records) + k] if summarize else labelled))
        return found, results[len(jobs) :]

    def _record(self, solution: Solution) -> Fitted:
        """The record of a solution, but for what the closing pass will find."""
        overview = self.overviews[0]
        centers, shapes = np.hsplit(solution.state, [overview.n_features])
        return Fitted(
            schema=self._task.table.schema,
            treatment=self._task.treatment,
            scaling=overview.scaling,
            rule=replace(solution.rule, context=None),
            centers=overview.scaling.to_data(centers),
            shapes=shapes,
            history=np.array(solution.history),
            converged=bool(solution.converged),
            objective=np.nan,
            sizes=np.zeros(len(centers), np.int64),
            n_noise=0,
            n_samples=overview.n_rows,
            n_skipped=overview.n_skipped,
            n_passes=0,
        )

    def _make_pass(self, jobs: list[Job]) -> list[Sums]:
        results = self._checkpoint.replay(jobs) if self._checkpoint else None
        if results is None:
            results = self._passes.run(self._preparation, jobs, self._copy)
            if self._checkpoint:
                self._checkpoint.record(jobs, results)
        return results


@contextmanager
def surveyed(task: Task) -> Iterator[SurveyedRows]:
    """Make the opening pass. Blocks that stay in memory are released when the block ends."""
    path = task.checkpoint
    checkpoint = None if path is None else Checkpoint(path, task.identities, task.seed)
    with Passes(task.table, task.verbose, task.needs) as passes:
        yield SurveyedRows(task, passes, checkpoint)
