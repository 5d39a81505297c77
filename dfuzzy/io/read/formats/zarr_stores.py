"""zarr groups, and arrays with named dimensions, as xarray data."""

import contextlib
import posixpath
from typing import Any

import xarray as xr
import zarr
from xarray.backends.zarr import FillValueCoder
from zarr.storage import FsspecStore, LocalStore

from dfuzzy.io.read.arrays import dimension_names
from dfuzzy.io.read.lazy import lazy_variable, with_ranges_applied
from dfuzzy.io.storage.paths import natural_order


def open_group(group: Any, name: str) -> Any:
    """A group as a Dataset, or its only array if that has no dimension names."""
    try:
        consolidated = group.metadata.consolidated_metadata is not None
        data = xr.open_zarr(group.store, group.path or None, chunks=None, consolidated=consolidated)
    except KeyError as error:  # its arrays have no dimension names
        arrays = dict(group.arrays())
        if len(arrays) != 1:
            raise ValueError(
                f"{name} is a group of unlabelled arrays; add one of {sorted(arrays)} to the path"
            ) from error
        return arrays.popitem()[1]
    # A store lists its arrays in no fixed order.
    names = sorted(data.data_vars, key=natural_order)
    return with_ranges_applied(xr.Dataset({n: data.variables[n] for n in names}, data.coords))


def open_variable(array: Any) -> xr.DataArray:
    """An array with named dimensions, and the coordinates that its group has for it.

    xarray opens only whole groups. As in a GeoTIFF, integers that are not packed stay integers.
    """
    variable, (group, name) = _variable(array), _group_of(array)
    beside = {}
    if group is not None:
        lists = (variable.attrs.get("grid_mapping"), variable.attrs.pop("coordinates", None))
        named = " ".join(map(str, filter(None, (*lists, group.attrs.get("coordinates")))))
        for other in dict.fromkeys((*map(str, variable.dims), *named.replace(":", " ").split())):
            found = group.get(other) if other != name else None
            if isinstance(found, zarr.Array) and (dimension_names(found) or not found.ndim):
                beside[other] = _variable(found)
    fitting = {
        other: x if set(x.dims) <= set(variable.dims) else xr.Variable((), 0, x.attrs)
        for other, x in beside.items()
        if x.sizes.items() <= variable.sizes.items() or "grid_mapping_name" in x.attrs
    }
    coords = xr.decode_cf(xr.Dataset(coords=fitting), decode_coords=False).coords
    if variable.dtype.kind == "f" or {"scale_factor", "add_offset"} & set(variable.attrs):
        decoded = xr.decode_cf(xr.Dataset({"values": variable}), decode_times=False)
        variable = with_ranges_applied(decoded).variables["values"]
    data = xr.DataArray(variable, coords, name=name or None)
    data.encoding = variable.encoding
    return data


def _variable(array: Any) -> xr.Variable:
    """An array as it is stored, with the `_FillValue` that xarray finds in either format."""
    dims = dimension_names(array) or ()
    variable = lazy_variable(dims, array)
    attrs = {key: value for key, value in array.attrs.items() if key != "_ARRAY_DIMENSIONS"}
    if array.metadata.zarr_format == 2 and array.fill_value is not None:
        attrs["_FillValue"] = array.fill_value
    elif isinstance(attrs.get("_FillValue"), str):
        attrs["_FillValue"] = FillValueCoder.decode(attrs["_FillValue"], array.dtype)
    variable.attrs = attrs
    variable.encoding = {"preferred_chunks": dict(zip(dims, array.chunks, strict=True))}
    return variable


def _group_of(array: Any) -> tuple[Any, str]:
    """The group that holds an array, if one does, and the array's name in it."""
    store, (folder, name) = array.store, posixpath.split(array.path)
    if not name and isinstance(store, LocalStore):
        store, name = LocalStore(store.root.absolute().parent, read_only=True), store.root.name
    elif not name and isinstance(store, FsspecStore):
        parent, name = posixpath.split(store.path.rstrip("/"))
        store = FsspecStore(store.fs, read_only=True, path=parent)
    # Access to an array need not extend to the folder around it.
    with contextlib.suppress(FileNotFoundError, PermissionError):
        if name:
            version = array.metadata.zarr_format
            return zarr.open_group(store, path=folder, mode="r", zarr_format=version), name
    return None, ""
