"""Weighted samples that depend on a seed and the rows' positions, not on the chunking.

This is priority sampling (Duffield, Lund and Thorup 2007): the rows of highest importance /
uniform are kept, and each is weighted by the inverse of its chance, so sums stay unbiased.
"""

from dataclasses import dataclass

import numpy as np

from dfuzzy.kernels import rules, survey
from dfuzzy.kernels.nearest import nearest_center
from dfuzzy.kernels.sweep import WEIGHT, Block, Sweep
from dfuzzy.runtime.jobs import Job, Sums

_COLUMN = "column:"


@dataclass(frozen=True)
class Sample:
    """Rows as they are stored, in the input's order, weighted to stand for all of it."""

    block: Block
    positions: np.ndarray
    is_complete: bool = False  # it has every usable row of positive weight

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def weights(self) -> np.ndarray:
        """How much of the input's weight each row stands for."""
        return self.block.columns[WEIGHT]

    @classmethod
    def of(cls, rows: Sums, chance: np.ndarray | float = 1.0, complete: bool = False) -> "Sample":
        """The sample of `gather`ed rows, each of which had the given chance."""
        columns = {k.removeprefix(_COLUMN): v for k, v in rows.items() if k.startswith(_COLUMN)}
        columns[WEIGHT] = columns.get(WEIGHT, np.ones(len(rows["values"]))) / chance
        block, positions = Block(rows["values"], columns), rows["position"]
        if np.any(positions[1:] <= positions[:-1]):
            positions, order = np.unique(positions, return_index=True)
            block = block.take(order)
        return cls(block, positions, complete)

    def take(self, rows: np.ndarray) -> "Sample":
        """Some of the rows, with their present weights."""
        return Sample(self.block.take(rows), self.positions[rows])

    def overlaid(self, other: "Sample") -> "Sample":
        """The rows of both samples; one that is in both has the weight that `other` gives it."""
        positions, order = np.unique(np.r_[other.positions, self.positions], return_index=True)
        first, second = other.block, self.block
        columns = {name: np.r_[x, second.columns[name]] for name, x in first.columns.items()}
        return Sample(Block(np.r_[first.values, second.values], columns).take(order), positions)


def gather(block: Block, rows: np.ndarray) -> Sums:
    """Rows of a block with their columns and positions, as a job's result."""
    taken = block.take(rows)
    columns = {_COLUMN + name: column for name, column in taken.columns.items()}
    return {"values": taken.values, "position": block.positions(rows), **columns}


@dataclass(frozen=True)
class Draw(Job):
    """Draw at most `size` rows, with chances in proportion to their weights."""

    size: int
    seed: int
    context: str | None = None  # a column that multiplies the chances
    bar: float = 0.0  # priorities up to this are known to be too low

    def importance(self, sweep: Sweep) -> np.ndarray:
        """What a row's chance is in proportion to."""
        if self.context is None:
            return sweep.weights
        return rules.product(sweep, sweep.weights, sweep.column(self.context))

    def bind(self, sweep: Sweep) -> Sums:
        drawn = np.empty((min(sweep.n_rows, 3 * self.size + 64), 3))
        fill, block = np.array([0, self.bar]), sweep.block
        where = sweep.span, block.run_starts, block.run_length
        sweep.add(survey.draw_rows, self.importance(sweep), *where, self.seed, drawn, fill)
        return {"drawn": drawn, "fill": fill}

    def finish(self, block: Block, sums: Sums) -> Sums:
        priority, importance, rows = sums["drawn"][: int(sums["fill"][0])].T
        kept = self._highest({"priority": priority, "importance": importance, "rows": rows})
        return gather(block, kept.pop("rows").astype(np.intp)) | kept

    def merge(self, first: Sums, second: Sums) -> Sums:
        return self._highest({name: np.concatenate([first[name], second[name]]) for name in first})

    def sample(self, drawn: Sums) -> Sample:
        """The sample that a pass's result holds."""
        bar = self.bar
        if len(drawn["priority"]) > self.size:
            bar = drawn["priority"].min()
            drawn = {name: x[drawn["priority"] > bar] for name, x in drawn.items()}
        chance = np.minimum(drawn["importance"] / bar, 1) if bar else 1.0
        return Sample.of(drawn, chance, complete=not bar)

    def _highest(self, drawn: Sums) -> Sums:
        # One more than `size`: the first row that is left out sets the others' chances.
        surplus = len(drawn["priority"]) - self.size - 1
        if surplus <= 0:
            return drawn
        kept = np.flatnonzero(
            drawn["priority"] >= np.partition(drawn["priority"], surplus)[surplus]
        )
        return {name: x.take(kept, axis=0) for name, x in drawn.items()}


@dataclass(frozen=True, kw_only=True)
class FarDraw(Draw):
    """A draw that favours rows in proportion to their squared distance from the nearest centre."""

    centers: np.ndarray
    limit: float  # squared distances up to this...
    near: float = 0.0  # ...count as this

    def importance(self, sweep: Sweep) -> np.ndarray:
        cost = nearest_center(sweep, self.centers).cost
        sweep.add(survey.keep_above, cost, float(self.limit), float(self.near))
        return rules.product(sweep, cost, super().importance(sweep))
