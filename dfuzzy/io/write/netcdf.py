"""Results as NetCDF, with the variables of a zarr result."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import netCDF4
import numpy as np
from xarray.coders import CFTimedeltaCoder

from dfuzzy.io import grid
from dfuzzy.io.ranks import LABEL_LAYERS, line_dim
from dfuzzy.io.read.formats.netcdf import open_netcdf
from dfuzzy.io.storage.paths import File
from dfuzzy.io.storage.store import MEANINGS, ONE_PER_ROW, PACKED_MISSING, PACKED_ONE
from dfuzzy.io.storage.times import lazy_times_as_numbers
from dfuzzy.io.write.layout import (
    Layers,
    Layout,
    Region,
    UnwrittenError,
    Writer,
    coordinates_of,
    packed,
)


@contextlib.contextmanager
def _failures() -> Iterator[None]:
    """To netCDF, a full disk is an "HDF error", or "Permission denied" while it makes the file."""
    try:
        yield
    except (RuntimeError, PermissionError) as error:
        if not any(text in str(error) for text in ("NetCDF: HDF error", "Permission denied")):
            raise
        raise UnwrittenError(f"netCDF says: {getattr(error, 'strerror', error)}") from error


class NetcdfWriter(Writer):
    """One NetCDF-4 file. xarray writes the small variables; the others come block by block."""

    @_failures()
    def __init__(self, path: str, layout: Layout, centers: Mapping[str, Any]) -> None:
        self._layout = layout
        coords = coordinates_of(layout.table).drop_encoding()
        # netCDF allows few signs at the start of a name.
        coords = coords.rename_vars(
            {n: f"_{n}" for n in coords.coords if not str(n)[0].isalnum() and str(n)[0] != "_"}
        )
        self._lazy = {
            str(name): lazy_times_as_numbers(x) for name, x in coords.variables.items() if x.chunks
        }
        if layout.table.frame.seams:
            self.riders = {name: x.data for name, x in self._lazy.items()}
        coords.drop_vars(self._lazy).assign(centers).to_netcdf(path, engine="netcdf4")
        self._file = file = netCDF4.Dataset(path, "a")
        sizes = dict(zip(layout.dims, layout.table.sample_shape, strict=True))
        for dim in sizes.keys() - file.dimensions.keys():
            file.createDimension(dim, sizes[dim])
        for name, variable in self._lazy.items():
            self._add_coordinate(name, variable)
        attributes = dict(layout.table.frame.attrs)
        if others := [str(name) for name in coords.coords if name not in sizes]:
            attributes["coordinates"] = " ".join(others)
        for name in layout.names:
            self._add_layer(name).setncatts({"long_name": MEANINGS[name], **attributes})
        file.set_auto_maskandscale(False)

    def _add_coordinate(self, name: str, variable: Any) -> None:
        kind = variable.dtype.kind
        dtype = str if kind in "OSUT" else "i1" if kind == "b" else variable.dtype
        stored = self._file.createVariable(name, dtype, variable.dims)
        stored.setncatts({k: x for k, x in variable.attrs.items() if k != "_FillValue"})

    def _add_layer(self, name: str) -> Any:
        layout = self._layout
        dims, chunks = layout.dims, list(grid.largest(layout.grid))
        if name not in ONE_PER_ROW:
            if line_dim(name) not in self._file.dimensions:
                self._file.createDimension(line_dim(name), layout.n_clusters)
            dims.insert(layout.table.frame.cluster_axis, line_dim(name))
            chunks.insert(layout.table.frame.cluster_axis, 1)
        dtype = "int32" if name in LABEL_LAYERS else layout.precision
        # A fill value would make xarray read the labels as floats.
        fill = {"int32": False, "uint8": PACKED_MISSING}.get(dtype, np.nan)
        layer = self._file.createVariable(
            name, dtype, dims, "zlib", complevel=1, chunksizes=chunks, fill_value=fill
        )
        if dtype == "uint8":
            layer.scale_factor = 1 / PACKED_ONE
        return layer

    @_failures()
    def write(self, region: Region, layers: Layers) -> None:
        """Add a block's layers, and its part of the lazy coordinates."""
        axis = self._layout.table.frame.cluster_axis
        for name in self._layout.names:
            values = layers[name]
            if self._file[name].dtype == np.uint8:
                values = np.nan_to_num(packed(values), nan=PACKED_MISSING).astype(np.uint8)
            if name in ONE_PER_ROW:
                self._file[name][region] = values[0]
            else:
                where = (*region[:axis], slice(None), *region[axis:])
                self._file[name][where] = np.moveaxis(values, 0, axis)
        parts = dict(zip(self._layout.dims, region, strict=True))
        for name, variable in self._lazy.items():
            if not any(part.start for dim, part in parts.items() if dim not in variable.dims):
                where = tuple(parts[dim] for dim in variable.dims)
                values = layers[name] if name in self.riders else variable[where].values
                self._file[name][where] = _storable(values)

    @_failures()
    def seal(self, attributes: Mapping[str, str]) -> None:
        """Add global attributes."""
        self._file.setncatts(attributes)

    @_failures()
    def close(self) -> None:
        """Close the file."""
        self._file.close()


def _storable(values: np.ndarray) -> np.ndarray:
    return values.astype(object) if values.dtype.kind in "SUT" else values


def read_attributes(file: File) -> dict[str, Any]:
    """The global attributes."""
    with open_netcdf([file]) as data:
        return {str(name): value for name, value in data.attrs.items()}


def open_layers(file: File) -> Any:
    """A result, lazily."""
    data = open_netcdf([file], default_fills=False, chunks={})  # labels stay integers
    durations = CFTimedeltaCoder(decode_via_units=False)  # the reader leaves them as numbers
    data.coords.update({name: durations.decode(x.variable) for name, x in data.coords.items()})
    return data
