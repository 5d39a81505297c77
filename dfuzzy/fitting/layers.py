"""Per-row results, such as labels and memberships, on the input's own grid."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dfuzzy.fitting.costing import Costing
from dfuzzy.fitting.rule import Rule
from dfuzzy.io.ranks import LABEL_LAYERS, TOP_LAYERS
from dfuzzy.io.storage.store import ONE_PER_ROW, LayerWriter
from dfuzzy.io.table import Place, Table
from dfuzzy.kernels.best import best_clusters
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
    n_top: int = 0  # the lines of `TOP_LAYERS`
    ranked: str = "membership"  # the layer that they are the best of

    @property
    def n_lines(self) -> int:
        """How many lines a layer has, if it has several."""
        return self.n_top or len(self.state)

    def of_top(self, count: int, ranked: str) -> "Predictor":
        """The same, with lines for each row's `count` best clusters in the layer `ranked`."""
        return replace(self, n_top=min(count, len(self.state)), ranked=ranked)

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
                new_axes={} if name in ONE_PER_ROW else {"cluster": self.n_lines},
                token=name,
                meta=empty,
            )
            for name, empty in self._shaped(self._allocate(0), (0,) * len(axes)).items()
        }

    def _allocate(self, n_rows: int) -> list[np.ndarray]:
        return [
            np.empty(
                (1 if name in ONE_PER_ROW else self.n_lines, n_rows),
                np.int32 if name in LABEL_LAYERS else self.preparation.dtype,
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
        costs = Costing(sweep, self.rule, self.state).costs
        top = functools.cache(lambda: self._top(sweep, costs()))
        for name, array in zip(self.names, out, strict=True):
            if name == "distance":
                sweep.collect(self.rule.distances(sweep, self.state), array)
            elif tuple(self.names) == ("label",):
                labels, cost = self.rule.assign(sweep, self.state)
                sweep.collect(labels, array, self.rule.labelled_rows(sweep, cost))
            elif name in TOP_LAYERS:
                valid = self.rule.counted_rows(sweep) if name in LABEL_LAYERS else None
                sweep.collect(top()[name], array, valid)
            else:
                valid = self.rule.labelled_rows(sweep, costs()) if name == "label" else None
                sweep.collect(self.rule.layer(name, sweep, costs()), array, valid)
        return dict(zip(self.names, out, strict=True))

    def _top(self, sweep: Sweep, cost: np.ndarray) -> dict[str, np.ndarray]:
        shares = self.rule.layer(self.ranked, sweep, cost)
        return dict(zip(TOP_LAYERS, best_clusters(sweep, shares, cost, self.n_top), strict=True))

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
