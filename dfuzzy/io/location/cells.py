"""How much ground, or how much space, a grid's cells take."""

import importlib.util
import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from dfuzzy.io.location.axes import EAST, NORTH, TURNED, find_axis
from dfuzzy.io.location.mappings import TRANSFORM, as_matrix, is_turned, is_unrectified
from dfuzzy.io.location.units import metres_in
from dfuzzy.io.table import Table

_WGS84 = 6378137.0, 6356752.314245179
_DISTORTION = 0.02  # of areas; UTM and national grids stay within it, and Mercator does not


@dataclass(frozen=True)
class Cells:
    """A cell's size, in square or cubic metres, is the product of a factor from each axis."""

    kind: str  # "areas" or "volumes"
    factors: list[np.ndarray]

    @property
    def size(self) -> float | None:
        """That of every cell, if they are all alike."""
        if all(np.allclose(factor, factor[0], rtol=1e-6, atol=0) for factor in self.factors):
            return math.prod(float(factor.mean()) for factor in self.factors)
        return None

    def of_runs(self, starts: np.ndarray, length: int) -> np.ndarray:
        """The sizes in runs of cells that start at these positions, as (runs, length)."""
        width = len(self.factors[-1])
        if (starts % width).max() + length > width:  # rows in memory make one long run
            starts, length = np.add.outer(starts, np.arange(length)).ravel(), 1
        *others, last = np.unravel_index(starts, [len(factor) for factor in self.factors])
        across = math.prod(x[at] for x, at in zip(self.factors, others, strict=False))
        return np.asarray(np.c_[across] * self.factors[-1][np.add.outer(last, np.arange(length))])


def cells_of(table: Table) -> Cells | None:
    """The cells of samples that lie along two or three dimensions of space with known units."""
    sizes = dict(zip(table.frame.dims, table.sample_shape, strict=True))
    dims = [dim for dim, size in sizes.items() if size > 1]
    if len(dims) not in (2, 3):
        return None
    grid = xr.Dataset(coords=table.frame.coordinates(table))
    name = table.frame.attrs.get("grid_mapping")
    mapping = grid[name].attrs if name else {}
    factors = {dim: _widths(grid[dim], metres_in(grid[dim])) for dim in dims if dim in grid.coords}
    factors |= _on_the_ground(grid, {dim: sizes[dim] for dim in dims}, mapping)
    if "sform" in mapping and len(dims) == 3 and (first := factors.get(dims[0])) is not None:
        shear = np.array(mapping["sform"].split(), float).reshape(4, 4)
        factors[dims[0]] = first * abs(np.linalg.det(shear))
    known = {dim: x for dim, x in factors.items() if x is not None and np.isfinite(x).all()}
    if len(known) < len(dims):
        return None
    kind = "areas" if len(dims) == 2 else "volumes"
    return Cells(kind, [known.get(dim, np.ones(1)) for dim in sizes])


def _edges(centers: np.ndarray) -> np.ndarray:
    steps = np.diff(centers)
    return np.asarray(np.r_[centers - np.r_[steps[0], steps] / 2, centers[-1] + steps[-1] / 2])


def _widths(coordinate: Any, unit: float | None, period: float | None = None) -> np.ndarray | None:
    if unit is None or coordinate.dtype.kind not in "iuf":
        return None
    centers = np.asarray(coordinate, float)
    centers = np.unwrap(centers, period=period) if period else centers
    if abs(np.sign(np.diff(centers)).sum()) < len(centers) - 1:  # out of order
        return None
    return np.asarray(np.abs(np.diff(_edges(centers))) * unit)


def _on_the_ground(
    grid: xr.Dataset, sizes: Mapping[Hashable, int], mapping: Mapping[Any, Any]
) -> dict[Hashable, np.ndarray | None]:
    """The factors of a map's two axes, if it has them."""
    x, y = (find_axis(grid, sizes, way) for way in (EAST, NORTH))
    if x is None or y is None or x.dim == y.dim:
        return {}
    east, north = x.coordinate, y.coordinate
    unknown: dict[Hashable, np.ndarray | None] = {x.dim: None, y.dim: None}
    if is_unrectified(mapping):
        return unknown
    transform = as_matrix(mapping.get(TRANSFORM))
    if transform is not None and is_turned(transform) and set(TURNED) <= set(grid.coords):
        corners = transform @ [[0, sizes[x.dim]], [0, sizes[y.dim]], [1, 1]]
        if not ((crs := _projection(mapping)) and _keeps_areas(crs, *corners[:2] * _unit(crs))):
            return unknown
        area = abs(np.linalg.det(transform)) * _unit(crs) ** 2
        return {x.dim: np.full(sizes[x.dim], area), y.dim: np.ones(sizes[y.dim])}
    if east is None or north is None or not {east.dtype.kind, north.dtype.kind} <= set("iuf"):
        return unknown
    if EAST.is_geographic(east) and NORTH.is_geographic(north):
        if _widths(north, 1) is None:
            return unknown
        zones = _from_equator(_edges(north.values.astype(float)), mapping)
        return {x.dim: _widths(east, math.pi / 180, 360), y.dim: np.abs(np.diff(zones))}
    units = [metres_in(east), metres_in(north)]
    if crs := _projection(mapping):
        units = [metres_in(c) if "units" in c.attrs else _unit(crs) for c in (east, north)]
        ends = [c.values[[0, -1]] * (u or 0) for c, u in zip((east, north), units, strict=True)]
        if not _keeps_areas(crs, *ends):
            return unknown
    return {x.dim: _widths(east, units[0]), y.dim: _widths(north, units[1])}


def _from_equator(latitudes: np.ndarray, mapping: Mapping[Any, Any]) -> np.ndarray:
    """The ellipsoid's area between the equator and each latitude, for a radian of longitude."""
    major = float(mapping.get("earth_radius", mapping.get("semi_major_axis", _WGS84[0])))
    flattening = 1 / (float(mapping.get("inverse_flattening", 0)) or math.inf)
    minor = _WGS84[1] if major == _WGS84[0] else major * (1 - flattening)
    minor = float(mapping.get("semi_minor_axis", minor))
    sines = np.sin(np.radians(latitudes.clip(-90, 90)))
    if not (e := math.sqrt(max(1 - (minor / major) ** 2, 0))):
        return np.asarray(major**2 * sines)
    return np.asarray(minor**2 / 2 * (sines / (1 - (e * sines) ** 2) + np.arctanh(e * sines) / e))


def _projection(mapping: Mapping[Any, Any]) -> Any:
    """The projected CRS, if there is one and pyproj is there to read it."""
    if not {"crs_wkt", "spatial_ref", "grid_mapping_name"} & set(mapping):
        return None
    if importlib.util.find_spec("pyproj") is None:
        return None
    import pyproj

    try:
        crs = pyproj.CRS.from_cf(dict(mapping))
    except (pyproj.exceptions.CRSError, KeyError, ValueError):
        return None
    return crs if crs.is_projected else None


def _unit(crs: Any) -> float:
    return float(crs.axis_info[0].unit_conversion_factor)


def _keeps_areas(crs: Any, eastings: np.ndarray, northings: np.ndarray) -> bool:
    """Whether areas in a projection's plane are those on the ground, in a box given in metres."""
    import pyproj

    x, y = np.meshgrid(*(np.linspace(ends[0], ends[1], 3) for ends in (eastings, northings)))
    try:
        projection = pyproj.Proj(crs, preserve_units=False)
        places = projection(x.ravel(), y.ravel(), inverse=True)
        scales = np.array(projection.get_factors(*places).areal_scale)
    except pyproj.exceptions.ProjError:
        return False
    scales = scales[np.isfinite(scales)]  # a world map's corners are off the globe
    return bool(len(scales) and np.abs(scales - 1).max() <= _DISTORTION)
