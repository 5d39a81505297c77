"""Where a grid lies on the ground, in the terms of a GeoTIFF."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyproj
import rioxarray  # noqa: F401  (it adds the `rio` accessor)
import xarray as xr
from affine import Affine
from rasterio.crs import CRS
from rasterio.rpc import RPC

from dfuzzy.io.location.axes import EAST, NORTH, Axis, find_axis, fitted
from dfuzzy.io.location.mappings import (
    GCPS,
    RPCS,
    TRANSFORM,
    UNEVEN,
    as_matrix,
    is_turned,
    is_unrectified,
)
from dfuzzy.io.location.units import METRES, unit_of
from dfuzzy.io.request import listing
from dfuzzy.io.table import Table

_INSTEAD = "write .nc or .zarr"
_RADIANS = {"rad": 1, "radian": 1, "microradian": 1e-6}


@dataclass(frozen=True)
class Raster:
    """A table's samples as a raster."""

    axes: tuple[int, int]  # the sample axes of its rows and its columns
    profile: dict[str, Any]  # for `rasterio.open`


def as_raster(table: Table) -> Raster:
    """The raster of a table's samples; an error if a GeoTIFF cannot say where they lie."""
    sizes = dict(zip(table.frame.dims, table.sample_shape, strict=True))
    dims = list(sizes)
    if len(dims) < 2:
        raise _no_grid(dims, "write .csv")
    grid = xr.Dataset(coords=table.frame.coordinates(table))
    name = table.frame.attrs.get("grid_mapping")
    mapping = dict(grid[name].attrs) if name else {}
    x, y = _axes(grid, sizes, is_mapped=bool(mapping))
    profile = {"height": sizes[y.dim], "width": sizes[x.dim], **_placement(grid, x, y, mapping)}
    return Raster((dims.index(y.dim), dims.index(x.dim)), profile)


def _no_grid(dims: list[Any], remedy: str) -> ValueError:
    return ValueError(
        f"a GeoTIFF holds a grid of two dimensions, but the samples lie along {listing(dims)}; "
        f"{remedy}, .parquet or .zarr"
    )


def _axes(grid: xr.Dataset, sizes: dict[Any, int], is_mapped: bool) -> tuple[Axis, Axis]:
    x, y = (find_axis(grid, sizes, way) for way in (EAST, NORTH))
    long = [dim for dim, size in sizes.items() if size != 1 or len(sizes) == 2]
    if x and y and x.dim != y.dim and set(long) <= {x.dim, y.dim}:
        return x, y
    if len(long) != 2:
        many = "name the others in feature_dims, or write .nc"
        raise _no_grid(list(sizes), many if len(long) > 2 else "write .csv")
    if is_mapped and (x or y):
        raise ValueError(
            f"a GeoTIFF with a CRS is a map, but {listing(long)} are not its two axes; {_INSTEAD}"
        )
    if (x and x.dim == long[0]) or (y and y.dim == long[1]):
        long.reverse()
    return Axis.plain(grid, long[1]), Axis.plain(grid, long[0])


def _placement(grid: xr.Dataset, x: Axis, y: Axis, mapping: dict[str, Any]) -> dict[str, Any]:
    """The CRS with a transform or control points, and any polynomials."""
    declared = as_matrix(mapping.get(TRANSFORM))
    transform = _transform(x, y, declared)
    is_lost = transform is None and UNEVEN + TRANSFORM in mapping
    if is_lost or {UNEVEN + GCPS, UNEVEN + RPCS} & set(mapping):
        raise ValueError(f"a GeoTIFF needs evenly spaced pixels; {_INSTEAD}")
    crs, units = _reference(x, y, mapping)
    place: dict[str, Any] = {"crs": crs}
    if RPCS in mapping:
        place["rpcs"] = RPC(**json.loads(mapping[RPCS]))
    if is_unrectified(mapping):
        points = xr.Dataset(coords={"spatial_ref": xr.Variable((), 0, mapping)}).rio.get_gcps()
        return place | ({"gcps": points, "crs": crs or CRS()} if points else {})
    if transform is not None:
        place["transform"] = Affine(*(transform[:2] * np.c_[units]).ravel().tolist())
    # Beside the longitude of every pixel, axes without units only count them.
    is_stated = declared is not None or (
        x.coordinate is not None
        and ("units" in x.coordinate.attrs or EAST.is_declared(x.coordinate))
    )
    if not (crs and transform is not None and is_stated) and _is_curved(grid, x, y):
        raise ValueError(f"a GeoTIFF cannot hold a curved grid's coordinates; {_INSTEAD}")
    return place


def _transform(x: Axis, y: Axis, declared: np.ndarray | None) -> np.ndarray | None:
    if x.coordinate is None or y.coordinate is None or is_turned(declared):
        return declared
    if (transform := fitted(x, y, declared)) is None:
        uneven = x if fitted(x, Axis(y.dim, None), None) is None else y
        raise ValueError(f"a GeoTIFF needs evenly spaced numbers along {uneven.dim!r}; {_INSTEAD}")
    return transform


def _is_curved(grid: xr.Dataset, x: Axis, y: Axis) -> bool:
    return any(
        {x.dim, y.dim} <= set(each.dims) and (EAST.is_degrees(each) or "lon" in str(name).lower())
        for name, each in grid.coords.items()
    )


def _reference(x: Axis, y: Axis, mapping: dict[str, Any]) -> tuple[Any, list[float]]:
    """The CRS, and how many of its units each axis's unit is."""
    east, north = x.coordinate, y.coordinate
    crs = _crs(mapping)
    if east is None or north is None:
        return crs, [1, 1]
    if not crs:
        is_earth = EAST.is_geographic(east) and NORTH.is_geographic(north)
        return CRS.from_epsg(4326) if is_earth else None, [1, 1]
    if not crs.is_projected:
        if {unit_of(axis)[1] for axis in (east, north)} & {*METRES, *_RADIANS}:
            raise ValueError(f"the CRS is in degrees, but {east.name!r} is not; {_INSTEAD}")
        return crs, [1, 1]
    if EAST.is_degrees(east) and NORTH.is_degrees(north):  # the projection is not theirs
        geodetic = pyproj.CRS.from_user_input(crs).geodetic_crs
        return CRS.from_user_input(geodetic), [1, 1]
    own = crs.linear_units_factor[1]
    metres = [_in_metres(axis, mapping) or own for axis in (east, north)]
    has_origin = any(float(mapping.get(f"false_{way}ing", 0)) for way in ("east", "north"))
    if has_origin and metres != [1, 1] and not _wkt(mapping):
        # CF says in the axes' units; GDAL and pyproj take metres, and files follow either.
        raise ValueError(
            f"the false easting and northing may be in metres or in {east.attrs.get('units')}; "
            f"give the grid mapping a crs_wkt, or {_INSTEAD}"
        )
    return crs, [1 if np.isclose(m, own, 1e-9, 0) else m / own for m in metres]


def _wkt(mapping: dict[str, Any]) -> Any:
    return mapping.get("spatial_ref") or mapping.get("crs_wkt")


def _crs(mapping: dict[str, Any]) -> Any:
    if wkt := _wkt(mapping):
        return CRS.from_user_input(wkt)
    if "grid_mapping_name" not in mapping:
        return None
    try:
        return CRS.from_user_input(pyproj.CRS.from_cf(mapping))
    except (pyproj.exceptions.CRSError, KeyError) as error:
        raise ValueError(
            f"a GeoTIFF cannot hold the grid mapping {mapping['grid_mapping_name']!r} ({error}); "
            f"give it a crs_wkt, or {_INSTEAD}"
        ) from error


def _in_metres(coordinate: xr.DataArray, mapping: dict[str, Any]) -> float | None:
    factor, name = unit_of(coordinate)
    if name in _RADIANS and "perspective_point_height" in mapping:  # a satellite's scan angles
        return factor * _RADIANS[name] * float(mapping["perspective_point_height"])
    if name and name not in METRES:
        raise ValueError(
            f"the units {coordinate.attrs['units']!r} of {coordinate.name!r} are no known length; "
            f"convert it to metres, or {_INSTEAD}"
        )
    return factor * METRES[name] if name else None
