"""What every writer is told, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

from dfuzzy.io.frames import free_names
from dfuzzy.io.grid import Grid
from dfuzzy.io.storage.store import ONE_PER_ROW, PACKED_ONE
from dfuzzy.io.table import Table

Region = tuple[slice, ...]
Layers = Mapping[str, np.ndarray]  # each (lines, *samples), with one line or one for each cluster


@dataclass(frozen=True)
class Layout:
    """The shape of a result."""

    table: Table
    grid: Grid  # the blocks, which arrive in C order
    names: Sequence[str]  # of the layers
    precision: str
    n_clusters: int  # that a layer has lines for: all, or each row's best

    @property
    def dims(self) -> list[str]:
        """The names of the sample dimensions."""
        return [str(dim) for dim in self.table.frame.dims]

    @property
    def lines(self) -> list[str]:
        """A name for each column or band."""
        return [line for name in self.names for line in line_names(name, self.n_clusters)]


class UnwrittenError(OSError):
    """A library could not write its file, and does not pass on the system's reason."""


class Writer(ABC):
    """Writes a local file. It is made with the file's path and a `Layout`."""

    # Identifiers, as Dask arrays, whose parts it must get among the layers; see `Frame.seams`.
    riders: Mapping[str, Any] = MappingProxyType({})

    @abstractmethod
    def write(self, region: Region, layers: Layers) -> None:
        """Add a block."""

    @abstractmethod
    def seal(self, attributes: Mapping[str, str]) -> None:
        """Add the model and the summary, once every block is there."""

    @abstractmethod
    def close(self) -> None:
        """Let go of the file, finished or not."""


def line_names(layer: str, n_clusters: int) -> list[str]:
    """The columns or bands of a layer."""
    return [layer] if layer in ONE_PER_ROW else [f"{layer}_{k}" for k in range(n_clusters)]


def packed(shares: np.ndarray) -> np.ndarray:
    """Shares as whole numbers, as zarr results pack them. NaN stays."""
    return np.asarray(np.rint(shares * PACKED_ONE))


def coordinates_of(table: Table) -> Any:
    """A Dataset of what identifies the rows, under names that no result uses."""
    import xarray as xr

    from dfuzzy.io.dataframes import cells

    data = xr.Dataset(coords=table.frame.coordinates(table))
    data = data.reset_index(
        [n for n in data.dims if n in data.indexes and data.indexes[n].nlevels > 1]
    )
    for name, variable in dict(data.variables).items():
        is_plain = isinstance(variable.dtype, np.dtype) and variable.dtype.kind != "O"
        if variable.ndim == 1 and not (is_plain or variable.chunks):
            column = variable.to_index().to_series()
            if not isinstance(column.dtype, np.dtype):  # only pandas has this type
                values = cells.as_array(column, cells.array_dtype(column))
                data = data.assign_coords({name: (variable.dims, values, variable.attrs)})
    names = [name for name in data.coords if name not in table.frame.dims]
    renamed = zip(names, free_names(map(str, names), table.frame.dims), strict=True)
    return data.rename_vars({old: new for old, new in renamed if old != new})
