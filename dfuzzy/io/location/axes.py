"""The coordinates that run east and north, and the affine transform that they follow."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

TURNED = ("xc", "yc")  # rioxarray's names for the places of a rotated grid's pixels
_SLACK = 0.01  # of a pixel; coordinates are often rounded, or stored in single precision


@dataclass(frozen=True)
class Direction:
    """The ways in which a coordinate says that it runs east, or north."""

    letter: str
    word: str
    compass: str
    names: tuple[str, ...]

    def is_degrees(self, coordinate: Any) -> bool:
        """Whether CF attributes make it true longitude or latitude."""
        units, standard = (str(coordinate.attrs.get(key)) for key in ("units", "standard_name"))
        has_units = re.fullmatch(f"degrees?_?({self.compass}|{self.compass[0]})", units.lower())
        return standard == self.word or bool(has_units and standard != f"grid_{self.word}")

    def is_geographic(self, coordinate: xr.DataArray) -> bool:
        """Whether it is longitude or latitude, by its attributes or for want of them its name."""
        is_named = str(coordinate.name).lower() in (self.word, self.word[:3])
        units = str(coordinate.attrs.get("units", "degrees")).lower()
        is_plain = "standard_name" not in coordinate.attrs and units.startswith("deg")
        return self.is_degrees(coordinate) or (is_named and is_plain)

    def is_declared(self, coordinate: xr.DataArray) -> bool:
        """Whether CF attributes make it run this way."""
        standard, projected = coordinate.attrs.get("standard_name"), f"projection_{self.letter}_"
        return (
            str(coordinate.attrs.get("axis")).lower() == self.letter
            or str(standard).startswith((projected, f"grid_{self.word}"))
            or self.is_degrees(coordinate)
        )

    def is_named(self, name: Hashable) -> bool:
        """Whether this is a usual name for it."""
        return str(name).lower() in (self.letter, self.word, self.word[:3], *self.names)


EAST = Direction("x", "longitude", "east", ("rlon", "easting"))
NORTH = Direction("y", "latitude", "north", ("rlat", "northing"))


@dataclass(frozen=True)
class Axis:
    """A dimension of a map, and the coordinate that places its pixels, if one does."""

    dim: Hashable
    coordinate: xr.DataArray | None

    @classmethod
    def plain(cls, grid: xr.Dataset, dim: Hashable) -> "Axis":
        """A dimension with its own coordinate."""
        return cls(dim, grid[dim] if dim in grid.coords else None)


def find_axis(grid: xr.Dataset, dims: Iterable[Hashable], way: Direction) -> Axis | None:
    """The dimension that runs one way. Attributes count before names."""
    dims, other = list(dims), NORTH if way is EAST else EAST
    lines = [x for x in grid.coords.values() if x.ndim == 1 and x.dims[0] in dims]
    lines.sort(key=lambda x: x.name not in dims)
    declared = [x for x in lines if way.is_declared(x)]
    named = [x for x in lines if way.is_named(x.name) and not other.is_declared(x)]
    named.sort(key=lambda x: x.dtype.kind != "f")  # whole numbers may only count the pixels
    if found := declared + named:
        return Axis(found[0].dims[0], found[0])
    places = [dim for dim in dims if dim not in grid.coords and way.is_named(dim)]
    return Axis(places[0], None) if places else None


def fitted(x: Axis, y: Axis, declared: np.ndarray | None) -> np.ndarray | None:
    """The transform of a grid along its coordinates; None if its pixels are not evenly spaced.

    A transform is the matrix that takes (column, row, 1) to (x, y, 1). It is the `declared` one,
    to the last bit, unless the data was cut or resampled since.
    """
    transform = np.eye(3) if declared is None else declared.copy()
    for k, axis in enumerate((x, y)):
        if axis.coordinate is not None:
            if axis.coordinate.dtype.kind not in "iuf":
                return None
            centers = axis.coordinate.values.astype(float)[:, None]
            if (line := _line(centers, transform[k, 2:], transform[k, k : k + 1])) is None:
                return None
            transform[k, 2], transform[k, k] = np.ravel(line)
    return transform


def fitted_turned(
    grid: xr.Dataset, x: Hashable, y: Hashable, declared: np.ndarray
) -> np.ndarray | None:
    """As `fitted`, for a rotated or sheared grid with the places of its pixels."""
    transform = declared.copy()
    for k, across in enumerate((y, x)):
        centers = np.stack([grid[name].isel({across: 0}).values for name in TURNED], axis=-1)
        edge = declared[:2, 2] + declared[:2, 1 - k] / 2
        if (line := _line(centers, edge, declared[:2, k])) is None:
            return None
        transform[:2, k] = line[1]
    corner = centers[0] - transform[:2, :2].sum(axis=1) / 2
    if np.abs(corner - declared[:2, 2]).max() > 1e-6 * np.abs(transform[:2, :2]).max():
        transform[:2, 2] = corner
    return transform


def _line(centers: np.ndarray, edge: np.ndarray, step: np.ndarray) -> tuple[Any, Any] | None:
    """The outer edge and the step of evenly spaced points: those given, if they still hold."""
    own = (centers[-1] - centers[0]) / (len(centers) - 1) if len(centers) > 1 else step
    places = np.arange(len(centers))[:, None] + 0.5
    for start, size, slack in (
        (edge, step, 1e-6),
        (centers[0] - step / 2, step, 1e-6),
        (centers[0] - own / 2, own, _SLACK),
    ):
        error = np.abs(centers - (start + size * places)).max()
        if size.any() and error <= slack * np.abs(size).max():
            return start, size
    return None
