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
from dfuzzy.kernels.rules import one_hot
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
        # Without `out` this is part of a write, whose summary shares the search and needs two.
        places = max(self.n_top, 1 if out else 2)
        out, rule = out or self._allocate(sweep.n_rows), self.rule
        costing = Costing(sweep, rule, self.state)
        top = functools.cache(lambda: self._top(sweep, costing, places))
        for name, array in zip(self.names, out, strict=True):
            if name == "distance":
                sweep.collect(rule.distances(sweep, self.state), array)
            elif name == "label":
                labels, cost = costing.assigned(places)
                sweep.collect(labels, array, rule.labelled_rows(sweep, cost))
            elif name in TOP_LAYERS:
                valid = rule.counted_rows(sweep) if name in LABEL_LAYERS else None
                sweep.collect(top()[TOP_LAYERS.index(name)], array, valid)
            else:
                sweep.collect(self._layer(name, sweep, costing, places), array)
        return dict(zip(self.names, out, strict=True))

    def _layer(self, name: str, sweep: Sweep, costing: Costing, places: int) -> np.ndarray:
        if name in ONE_PER_ROW or not (ranking := costing.ranking(places)):
            return self.rule.layer(name, sweep, costing.assigned(places)[1])
        kept = self.rule.labelled_rows(sweep, ranking.cost)
        return one_hot(sweep, ranking.labels[:1], len(self.state), kept)

    def _top(self, sweep: Sweep, costing: Costing, places: int) -> tuple[np.ndarray, np.ndarray]:
        cost = costing.assigned(places)[1]
        shares = self.rule.layer(self.ranked, sweep, cost)
        if ranking := costing.ranking(places):
            return ranking.labels[: self.n_top], shares[: self.n_top]
        return best_clusters(sweep, shares, cost, self.n_top)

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
