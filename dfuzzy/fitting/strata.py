"""A second, large sample of a large lazy table: one row at random from each run of `stride` rows.

It is never less exact than a uniform sample of its size, and far more so where neighbours are
alike, as in images and time series. It depends on the seed and the positions, not on the chunking.
"""

from dataclasses import dataclass

import numpy as np

from dfuzzy.fitting.sampling import Sample
from dfuzzy.kernels.sweep import WEIGHT, Block, Sweep
from dfuzzy.runtime.jobs import Job, Sums

_VALUES = ":values"


@dataclass(frozen=True)
class StratifiedDraw(Job):
    """Each block's rows stay apart, under its position, so that merging copies nothing."""

    stride: int
    seed: int

    def bind(self, sweep: Sweep) -> Sums:
        return {}

    def finish(self, block: Block, sums: Sums) -> Sums:
        starts, length = block.run_starts[:, None], block.run_length
        strata = starts // self.stride + np.arange(length // self.stride + 2)
        offsets = strata * self.stride + self._choice(strata) - starts
        rows = offsets + length * np.arange(len(starts))[:, None]
        rows = rows[(offsets >= 0) & (offsets < length)]
        taken = {_VALUES: block.values.T[:, rows], **{k: x[rows] for k, x in block.columns.items()}}
        return {f"{starts[0, 0]:020}{name}": x for name, x in taken.items()}

    def merge(self, first: Sums, second: Sums) -> Sums:
        return first | second

    def sample(self, drawn: Sums, extremes: Sample) -> Sample:
        """The sample that a pass's result holds, with `extremes`. Its rows may be unusable ones."""
        parts: dict[str, list[np.ndarray]] = {}
        for key in sorted(drawn):
            parts.setdefault(key[20:], []).append(drawn.pop(key))
        values = np.hstack([*parts.pop(_VALUES), extremes.block.values.T]).T
        columns = {k: np.concatenate([*x, extremes.block.columns[k]]) for k, x in parts.items()}
        weights = np.full(len(values), self.stride, np.float32)
        weights[len(values) - len(extremes) :] = 1
        columns[WEIGHT] = weights * columns[WEIGHT] if WEIGHT in columns else weights
        return Sample(Block(values, columns), np.broadcast_to(-1, len(values)))  # no positions

    def _choice(self, strata: np.ndarray) -> np.ndarray:
        """Which row of each stratum, by the finaliser of SplitMix64."""
        x = (strata.astype(np.uint64) + np.uint64(self.seed)) * np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            x = (x ^ (x >> np.uint64(shift))) * np.uint64(factor)
        return (x >> np.uint64(32)).astype(np.int64) * self.stride >> 32
