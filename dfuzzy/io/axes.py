"""The axes of a regular grid on the ground."""

from typing import Any

import numpy as np
import xarray as xr

EASTWARD = ("x", "lon", "longitude", "easting")
_NORTHWARD = ("y", "lat", "latitude", "northing")
# Where an axis's edge and step stand in a GeoTransform.
_PLACES = dict.fromkeys(EASTWARD, (0, 1)) | dict.fromkeys(_NORTHWARD, (3, 5))
_SLACK = 0.01  # of a pixel; coordinates are often rounded, or stored in single precision


def edge_and_step(coordinate: xr.DataArray, declared: Any) -> tuple[float, float] | None:
    """The first pixel's outer edge, and the step; None if the pixels are not evenly spaced.

    They are the `declared` pair, to the last bit, unless the data was cut or resampled since.
    """
    if coordinate.dtype.kind not in "iuf" or not coordinate.size:
        return None
    centers = coordinate.values.astype(float)
    step = declared[1] if declared else 1.0
    if len(centers) > 1:
        step = (centers[-1] - centers[0]) / (len(centers) - 1)
    for (edge, size), slack in (
        (declared or (0, 0), 1e-6),
        ((centers[0] - step / 2, step), _SLACK),
    ):
        expected = edge + size * (np.arange(len(centers)) + 0.5)
        if size and np.abs(centers - expected).max() <= slack * abs(size):
            return float(edge), float(size)
    return None


def with_current_transform(grid: xr.Dataset, mapping: str) -> xr.Dataset:
    """The grid with a `GeoTransform` that agrees with its coordinates, or else with none.

    Slicing leaves that attribute as it was, and GDAL trusts it over the coordinates.
    """
    attrs = dict(grid[mapping].attrs)
    declared = str(attrs.pop("GeoTransform", "")).split()
    if len(declared) != 6:
        return grid
    if numbers := _fitted_to(grid, [float(number) for number in declared]):
        attrs["GeoTransform"] = " ".join(map(str, numbers))
    return grid.assign_coords({mapping: grid[mapping].drop_attrs().assign_attrs(attrs).variable})


def _fitted_to(grid: xr.Dataset, numbers: list[float]) -> list[float] | None:
    """GDAL's six numbers with the edges and steps of the grid's axes; None if one is uneven."""
    for name in grid.indexes:
        if places := _PLACES.get(str(name).lower()):
            edge, step = places
            if not (found := edge_and_step(grid[name], (numbers[edge], numbers[step]))):
                return None
            numbers[edge], numbers[step] = found
    return numbers
