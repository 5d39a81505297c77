"""Identifiers that travel in a block with their rows, whose order may change between passes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dfuzzy.io.storage.store import LayerWriter
from dfuzzy.io.table import Table
from dfuzzy.kernels.sweep import Block, Sweep
from dfuzzy.runtime.jobs import Job, Sums

_RIDER = "rider:"


def with_riders(table: Table, riders: Mapping[str, Any]) -> Table:
    """The table with Dask arrays along its rows as more columns."""
    if not riders:
        return table
    columns = {
        _RIDER + name: x.rechunk(table.on_samples(table.values.chunks), method="tasks")
        for name, x in riders.items()
    }
    return replace(table, columns={**table.columns, **columns})


def riders_of(block: Block) -> dict[str, np.ndarray]:
    """A block's part of each rider."""
    return riders_in(block.columns)


def riders_in(columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The riders among some columns, under their own names."""
    return {k.removeprefix(_RIDER): x for k, x in columns.items() if k.startswith(_RIDER)}


@dataclass(frozen=True)
class WriteRiders(Job):
    """Store a block's riders, from wherever the block is."""

    writer: LayerWriter

    def bind(self, sweep: Sweep) -> Sums:
        return {}

    def finish(self, block: Block, sums: Sums) -> Sums:
        self.writer.write_coordinates(int(block.run_starts[0]), riders_of(block))
        return {}
