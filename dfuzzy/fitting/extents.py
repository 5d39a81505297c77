"""The area or the volume that each cluster's cells take."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from dfuzzy.fitting.layers import Predictor
from dfuzzy.io.frames import LabelledFrame
from dfuzzy.io.table import Table
from dfuzzy.kernels.sweep import Block, Sweep
from dfuzzy.runtime.jobs import Job, Sums

if TYPE_CHECKING:
    from dfuzzy.io.location.cells import Cells


@dataclass(frozen=True)
class Extents(Job):
    """Sums of the cells' sizes by label. Where all cells are alike, the counts serve."""

    cells: "Cells"
    size: float | None  # of every cell
    predictor: Predictor

    @classmethod
    def of(cls, table: Table, predictor: Predictor) -> "Extents | None":
        """The job for a table, if it is a grid with units."""
        if not isinstance(table.frame, LabelledFrame):
            return None
        from dfuzzy.io.location.cells import cells_of

        cells = cells_of(table)
        return cls(cells, cells.size, replace(predictor, names=["label"])) if cells else None

    def bind(self, sweep: Sweep) -> Sums:
        return {} if self.size else self.predictor.bind(sweep)

    def finish(self, block: Block, sums: Sums) -> Sums:
        if self.size:
            return {}
        sizes = self.cells.of_runs(block.run_starts, block.run_length).ravel()
        totals = np.bincount(sums["label"][0] + 1, sizes, len(self.predictor.state) + 1)
        return {self.cells.kind: totals[1:]}

    def described(self, sums: Sums, counts: np.ndarray) -> Sums:
        """`areas` or `volumes`, from its results and the number of cells with each label."""
        return {self.cells.kind: counts * self.size} if self.size else sums
