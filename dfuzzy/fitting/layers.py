"""Per-row results, such as labels and memberships, on the input's own grid."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dfuzzy.fitting.rule import Rule
from dfuzzy.io.storage.store import ONE_PER_ROW, LayerWriter
from dfuzzy.io.table import Place, Table
from dfuzzy.kernels.sweep import Block, Preparation, Sweep
from dfuzzy.runtime.jobs import Job, Sums
from dfuzzy.runtime.threads import map_slices


@dataclass(frozen=True)
class Predictor:
    """All that is needed to compute layers from a block."""

    rule: Rule
    state: np.ndarray
    preparation: Preparation
    names: Sequence[str]

    def layers(self, table: Table) -> dict[str, Any]:
        """Each layer as (*samples) or (clusters, *samples); lazy if the table is."""
        if table.is_lazy:
            return self._lazy(table)
        block = table.as_block()
        out = self._allocate(len(block.values))
        map_slices(block, lambda part, rows: self._fill(part, [x[:, rows] for x in out]))
        return self._shaped(out, table.sample_shape)

    def _lazy(self, table: Table) -> dict[str, Any]:
        import dask.array as da

        axes = tuple(f"sample{axis}" for axis in range(len(table.sample_shape)))
        inputs = [table.values, table.on_axes(axes, "feature")]
        for column in table.columns.values():
            inputs += [column, axes]
        # Each block becomes a dict of layers, so that the layers share one read.
        bundles = da.blockwise(
            _OnChunk(self, table.place()),
            axes,
            *inputs,
            token="predict",
            align_arrays=False,
            meta=np.empty((0,) * len(axes), object),
        )
        return {
            name: da.blockwise(
                operator.itemgetter(name),
                axes if name in ONE_PER_ROW else ("cluster", *axes),
                bundles,
                axes,
                new_axes={} if name in ONE_PER_ROW else {"cluster": len(self.state)},
                token=name,
                meta=empty,
            )
            for name, empty in self._shaped(self._allocate(0), (0,) * len(axes)).items()
        }

    def _allocate(self, n_rows: int) -> list[np.ndarray]:
        return [
            np.empty(
                (1 if name in ONE_PER_ROW else len(self.state), n_rows),
                np.int32 if name == "label" else self.preparation.dtype,
            )
            for name in self.names
        ]

    def _fill(self, block: Block, out: Sequence[np.ndarray]) -> None:
        sweep = Sweep(block, self.preparation)
        self.bind(sweep, out)
        sweep.run()

    def bind(self, sweep: Sweep, out: Sequence[np.ndarray] | None = None) -> dict[str, np.ndarray]:
        """Add the steps that fill each layer, as (lines, rows)."""
        out = out or self._allocate(sweep.n_rows)
        costs = functools.cache(lambda: self.rule.costs(sweep, self.state))
        for name, array in zip(self.names, out, strict=True):
            if name == "distance":
                sweep.collect(self.rule.distances(sweep, self.state), array)
            else:
                valid = self.rule.labelled_rows(sweep, costs()) if name == "label" else None
                sweep.collect(self.rule.layer(name, sweep, costs()), array, valid)
        return dict(zip(self.names, out, strict=True))

    def _shaped(self, out: Sequence[np.ndarray], shape: tuple[int, ...]) -> dict[str, Any]:
        return {
            name: array.reshape(shape if name in ONE_PER_ROW else (len(array), *shape))
            for name, array in zip(self.names, out, strict=True)
        }

    def on_chunk(self, place: Place, values: np.ndarray, *columns: np.ndarray) -> dict[str, Any]:
        """The layers of one chunk."""
        block = place.block(values, *columns)
        out = self._allocate(len(block.values))
        if len(block.values):
            self._fill(block, out)
        return self._shaped(out, values.shape[1:] if place.features_first else values.shape[:-1])


@dataclass(frozen=True)
class _OnChunk:
    predictor: Predictor
    place: Place

    def __call__(self, values: list[np.ndarray], *columns: np.ndarray) -> dict[str, Any]:
        (whole,) = values  # the feature axis has one chunk
        return self.predictor.on_chunk(self.place, whole, *columns)


@dataclass(frozen=True)
class WriteLayers(Job):
    """Compute a block's layers and store them, from wherever the block is."""

    predictor: Predictor
    writer: LayerWriter

    def bind(self, sweep: Sweep) -> Sums:
        return self.predictor.bind(sweep)

    def finish(self, block: Block, sums: Sums) -> Sums:
        first, last = block.positions(np.array([0, len(block.values) - 1]))
        self.writer.write(first, last, sums)
        return {}
