"""A labelled mask, checked against the grid of the data and put in its order."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from dfuzzy.io.location.axes import EAST, NORTH, TURNED, find_axis
from dfuzzy.io.location.mappings import find_mapping
from dfuzzy.io.read.surroundings import not_measured
from dfuzzy.io.request import listing

_SLACK = 0.01  # of a cell; coordinates are often rounded, or stored in single precision


def only_layer(mask: xr.DataArray | xr.Dataset) -> xr.DataArray:
    """The one variable of a mask, without the dimension of its single band."""
    if isinstance(mask, xr.Dataset):
        others = not_measured(mask)
        names = [name for name, x in mask.data_vars.items() if x.ndim and name not in others]
        if len(names) != 1:
            raise ValueError(
                f"the mask has the variables {listing(names)}; give one that has only one"
            )
        mask = mask.set_coords(list(others & set(mask.data_vars)))[names[0]]
    return mask.isel(band=0, drop=True) if mask.sizes.get("band") == 1 else mask


def on_grid_of(X: xr.Dataset, lead: xr.Variable, mask: xr.DataArray) -> xr.DataArray:
    """The mask along the dimensions of X's variable `lead`, or an error that says what differs."""
    own = mask.to_dataset(name="mask of the data")
    names = {}
    for way in (EAST, NORTH):
        ours, theirs = find_axis(X, lead.dims, way), find_axis(own, mask.dims, way)
        if ours and theirs and theirs.dim not in lead.dims:
            names[theirs.dim] = ours.dim
    mappings = _mapping(X, lead), _mapping(own, mask.variable)
    systems = [_crs(mapping) for mapping in mappings]
    if all(x is not None for x in systems) and not systems[0].equals(
        systems[1], ignore_axis_order=True
    ):
        raise _other_grid(f"its CRS is {systems[1].name!r} and the data's {systems[0].name!r}")
    forms = [np.array(x.get("sform", x.get("qform", "")).split(), np.float64) for x in mappings]
    if all(map(len, forms)) and not np.allclose(forms[0], forms[1], atol=1e-3):  # oblique scans
        raise _other_grid("its affine turns it otherwise")
    mask = mask.rename(names)
    shared = [dim for dim in mask.dims if dim in lead.dims]
    for dim in shared:
        mask = _along(X, mask, dim)
    for name in set(TURNED) & set(X.coords) & set(mask.coords):
        corners = {dim: [0, -1] for dim in X[name].dims}
        here, there = (x[name].variable.isel(corners).compute() for x in (X, mask))
        if abs(here - there).max() > _SLACK * np.ptp(here.values) / max(X[name].shape):
            raise _other_grid("it is turned or placed otherwise")
    return mask.drop_vars(list(mask.coords))


def _along(X: xr.Dataset, mask: xr.DataArray, dim: Hashable) -> xr.DataArray:
    """The mask's cells in the order of the data's along one dimension."""
    if dim not in X.indexes or dim not in mask.indexes:
        if mask.sizes[dim] == X.sizes[dim]:
            return mask
        raise _other_grid(f"it has {mask.sizes[dim]} cells along {dim!r}, the data {X.sizes[dim]}")
    ours, theirs = X.indexes[dim], mask.indexes[dim]
    if ours.equals(theirs):
        return mask
    positions = np.array([-1])
    if len(theirs) > 1 and ours.dtype.kind in "iuf" and theirs.dtype.kind in "iuf":
        steps = [np.abs(np.diff(x.astype(float))).min() for x in (ours, theirs) if len(x) > 1]
        if np.ptp(steps) <= (slack := _SLACK * min(steps)) and theirs.is_unique:
            order = theirs.argsort()
            found = theirs[order].astype(float).get_indexer(ours, "nearest", tolerance=slack)
            positions = np.where(found < 0, -1, order[found])
    elif theirs.is_unique:
        positions = theirs.get_indexer(ours)
    if positions.min() < 0:
        raise _other_grid(f"along {dim!r} it has {_span(theirs)}, and the data {_span(ours)}")
    return mask if np.array_equal(positions, range(len(theirs))) else mask.isel({dim: positions})


def _span(labels: Any) -> str:
    first, last = (f"{x:.10g}" if labels.dtype.kind == "f" else x for x in labels[[0, -1]])
    return f"{len(labels)} cells from {first} to {last}"


def _mapping(X: xr.Dataset, lead: xr.Variable) -> dict[Any, Any]:
    return (find_mapping(X, lead, lead.dims) or ("", {}))[1]


def _crs(attrs: dict[Any, Any]) -> Any:
    """The declared CRS, if there is one and pyproj is there to compare it."""
    if not (text := attrs.get("crs_wkt", attrs.get("spatial_ref"))):
        return None
    try:
        from pyproj import CRS
    except ImportError:
        return None
    return CRS.from_user_input(text)


def _other_grid(difference: str) -> ValueError:
    return ValueError(
        f"the mask is on another grid: {difference}; resample it to the data's, as with gdalwarp, "
        "rio.reproject_match or nibabel's resample_from_to"
    )
