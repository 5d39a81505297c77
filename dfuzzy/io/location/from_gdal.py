"""A raster's place, as GDAL reads it, in coordinates that follow it through any slicing."""

import json
from typing import Any

import numpy as np
import xarray as xr
from rioxarray.rioxarray import affine_to_coords

from dfuzzy.io.location.axes import TURNED
from dfuzzy.io.location.mappings import RPCS
from dfuzzy.io.read.lazy import lazy_variable


def is_located(source: Any) -> bool:
    """Whether GDAL knows anything of where an open raster lies."""
    return bool(source.crs or source.gcps[0] or source.rpcs or not source.transform.is_identity)


def georeferenced(data: xr.DataArray, source: Any) -> xr.DataArray:
    """Data along `y` and `x`, placed where an open raster is."""
    if not is_located(source):
        return data
    transform, (points, points_crs) = source.transform, source.gcps
    by_transform = not transform.is_identity or not (points or source.rpcs)
    if transform.b or transform.d:
        for name, line in zip(TURNED, (transform[:3], transform[3:6]), strict=True):
            data.coords[name] = lazy_variable(("y", "x"), _Places(line, source.shape))
    else:  # under control points or polynomials, these count pixels
        data = data.assign_coords(affine_to_coords(transform, source.width, source.height))
    data.coords["spatial_ref"] = xr.Variable((), 0)
    data.rio.write_grid_mapping(inplace=True)
    if crs := source.crs or points_crs:
        data.rio.write_crs(crs, inplace=True)
        if by_transform and "x" in data.coords:
            _describe_axes(data)
    if by_transform:
        data.rio.write_transform(transform, inplace=True)
    elif points:
        data.rio.write_gcps(points, None, inplace=True)
    if source.rpcs:
        data["spatial_ref"].attrs[RPCS] = json.dumps(source.rpcs.to_dict())
    return data


def _describe_axes(data: xr.DataArray) -> None:
    data.rio.write_coordinate_system(inplace=True)
    if data["spatial_ref"].attrs.get("grid_mapping_name") == "rotated_latitude_longitude":
        for dim, word in (("x", "grid_longitude"), ("y", "grid_latitude")):  # rioxarray omits grid_
            data[dim].attrs.update(standard_name=word, long_name=word, units="degrees")


class _Places:
    """One coordinate of every pixel's middle, from a row of the transform."""

    def __init__(self, line: tuple[float, ...], shape: tuple[int, int]) -> None:
        self.line, self.shape, self.dtype = line, shape, np.dtype(float)

    def __getitem__(self, box: tuple[slice, ...]) -> Any:
        rows, columns = (np.arange(n)[part] + 0.5 for n, part in zip(self.shape, box, strict=True))
        return self.line[0] * columns + self.line[1] * rows[:, None] + self.line[2]
