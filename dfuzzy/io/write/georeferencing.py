"""Where a grid lies on the ground, in the terms of a GeoTIFF."""

from dataclasses import dataclass
from typing import Any

import rioxarray  # noqa: F401  (it adds the `rio` accessor)
import xarray as xr
from affine import Affine

from dfuzzy.io.axes import EASTWARD, edge_and_step
from dfuzzy.io.request import listing
from dfuzzy.io.table import Table

_DEGREES = ("lon", "longitude")


@dataclass(frozen=True)
class Raster:
    """A table's samples as a raster."""

    axes: tuple[int, int]  # the sample axes of its rows and its columns
    profile: dict[str, Any]  # for `rasterio.open`


def as_raster(table: Table) -> Raster:
    """The raster of a table's samples; an error if they form none."""
    dims, shape = table.frame.dims, table.sample_shape
    axes = [axis for axis, size in enumerate(shape) if size != 1 or len(shape) == 2]
    if len(axes) != 2:
        other = "name the others in feature_dims, or write .nc" if len(axes) > 2 else "write .csv"
        raise ValueError(
            f"a GeoTIFF holds a grid of two dimensions, but the samples lie along {listing(dims)}; "
            f"{other}, .parquet or .zarr"
        )
    if str(dims[axes[0]]).lower() in EASTWARD:
        axes.reverse()
    (y, x), (height, width) = ([each[axis] for axis in axes] for each in (dims, shape))
    data = xr.Dataset(coords=table.frame.coordinates(table))
    profile: dict[str, Any] = {"height": height, "width": width}
    declared = None
    if mapping := table.frame.attrs.get("grid_mapping"):
        data = data.rio.write_grid_mapping(mapping)
        profile["crs"] = data.rio.crs
        if points := data.rio.get_gcps():
            return Raster((axes[0], axes[1]), profile | {"gcps": points})
        if numbers := data[mapping].attrs.get("GeoTransform"):
            declared = Affine.from_gdal(*map(float, numbers.split()))
    elif str(x).lower() in _DEGREES and x in data.coords:
        profile["crs"] = "EPSG:4326"
    if x in data.coords and y in data.coords:
        profile["transform"] = _transform(data[x], data[y], declared)
    elif declared:
        profile["transform"] = declared
    elif any(
        coordinate.ndim == 2 and "lon" in str(name).lower()
        for name, coordinate in data.coords.items()
    ):
        raise ValueError("a GeoTIFF cannot hold a curved grid's coordinates; write .nc or .zarr")
    return Raster((axes[0], axes[1]), profile)


def _transform(x: xr.DataArray, y: xr.DataArray, declared: Affine | None) -> Affine:
    (left, across), (top, down) = (
        _axis(x, declared and (declared.c, declared.a)),
        _axis(y, declared and (declared.f, declared.e)),
    )
    return Affine(across, 0, left, 0, down, top)


def _axis(coordinate: xr.DataArray, declared: Any) -> tuple[float, float]:
    if found := edge_and_step(coordinate, declared):
        return found
    raise ValueError(
        f"a GeoTIFF needs evenly spaced numbers along {coordinate.name!r}; write .nc or .zarr"
    )
