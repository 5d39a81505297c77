"""A scan's place, in coordinates that follow it through any slicing.

Its dimensions are named after the nearest axes of the world, and its coordinates are lengths along
its own axes. They are the world's unless the scan is oblique: the grid mapping holds the matrices
that take the one to the other.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from nibabel.orientations import io_orientation

from dfuzzy.io.location.axes import Axis, fitted
from dfuzzy.io.location.mappings import SCAN, is_mapping
from dfuzzy.io.location.units import metres_in
from dfuzzy.io.request import listing
from dfuzzy.io.table import Table

WORLD = ("x", "y", "z")
_FORMS = ("sform", "qform")
_UNITS = {"meter": 1, "mm": 1e-3, "micron": 1e-6}  # all that NIfTI has
_INSTEAD = "write .nc or .zarr"


def scan_coordinates(header: Any, shape: tuple[int, ...]) -> tuple[list[str], dict[str, Any]]:
    """The dimensions and the coordinates of the voxels that a NIfTI header describes."""
    affine = header.get_best_affine()
    if not (np.isfinite(affine).all() and np.linalg.matrix_rank(affine) == 4):
        raise ValueError("its affine is singular")
    nearest, signs = io_orientation(affine).astype(int).T
    own = np.diag([0.0, 0, 0, 1])  # from voxels to coordinates
    own[nearest, range(3)] = signs * np.linalg.norm(affine[:3, :3], axis=0)
    own[:3, 3] = own[:3, :3] @ np.linalg.solve(affine[:3, :3], affine[:3, 3])
    stated = header.get_xyzt_units()[0]
    units = {"units": {"meter": "m", "micron": "um"}.get(stated, "mm")}  # as FSL and ITK assume
    coords: dict[str, Any] = {
        WORLD[w]: (WORLD[w], own[w, 3] + own[w, k] * np.arange(shape[k]), units)
        for k, w in enumerate(nearest)
    }
    mapping: dict[str, Any] = {SCAN: _text(np.abs(own[:3, :3]).sum(axis=1))}
    for form in _FORMS:
        matrix, code = getattr(header, f"get_{form}")(coded=True)
        if code:
            mapping |= {form: _text(matrix @ np.linalg.inv(own)), f"{form}_code": int(code)}
    return [WORLD[w] for w in nearest], coords | {"spatial_ref": xr.Variable((), 0, mapping)}


def voxels_to_world(scan: xr.DataArray) -> np.ndarray:
    """The first three rows of the affine of a scan as it was opened."""
    mapping, own = scan["spatial_ref"].attrs, np.diag([0.0, 0, 0, 1])
    for k, dim in enumerate(scan.dims[:3]):
        w = WORLD.index(str(dim))
        own[w, [k, 3]] = _step_and_start(scan, dim, float(mapping[SCAN].split()[w]))
    forms = [_matrix(mapping[form]) for form in _FORMS if form in mapping]
    return np.asarray(forms[0] @ own if forms else own)[:3]


def _matrix(text: str) -> np.ndarray:
    return np.array(text.split(), float).reshape(4, 4)


def _text(numbers: np.ndarray) -> str:
    return " ".join(map(str, numbers.ravel().tolist()))


@dataclass(frozen=True)
class Volume:
    """A table's samples as the voxels of a NIfTI image."""

    axes: list[int]  # the sample axes that are its own; any others have one position
    shape: tuple[int, ...]  # always of three
    zooms: np.ndarray
    forms: dict[str, tuple[np.ndarray, int]]  # affines and their codes
    units: str


def as_volume(table: Table) -> Volume:
    """The volume of a table's samples; an error if NIfTI cannot say where they lie."""
    sizes = dict(zip(table.frame.dims, table.sample_shape, strict=True))
    grid = xr.Dataset(coords=table.frame.coordinates(table))
    mapping: dict[Any, Any] = next((x.attrs for x in grid.coords.values() if is_mapping(x)), {})
    if mapping and SCAN not in mapping:
        raise ValueError(f"NIfTI cannot hold a place on the ground; write .tif, or {_INSTEAD}")
    dims = [dim for dim, size in sizes.items() if size > 1 or dim in WORLD]
    if len(dims) not in (2, 3) or (mapping and not set(dims) <= set(WORLD)):
        raise ValueError(
            "NIfTI holds a grid of two or three dimensions in space, but the samples lie along "
            f"{listing(sizes)}; name the others in feature_dims, or {_INSTEAD}"
        )
    is_named = set(dims) <= set(WORLD)
    dims = sorted(dims, key=str) if is_named and not mapping else dims
    names: list[Hashable] = list(WORLD) if is_named else [*dims, None][:3]
    thickness = np.array(mapping.get(SCAN, "1 1 1").split(), float)
    lengths = [metres_in(grid[name]) if name in grid.coords else None for name in names]
    finest = min(filter(None, lengths), default=None)
    units = next((x for x in _UNITS if finest and _UNITS[x] <= finest), "micron")
    own = np.diag([0.0, 0, 0, 1])
    for k, name in enumerate([*dims, *(name for name in names if name not in dims)]):
        w = names.index(name)
        factor = (lengths[w] or _UNITS[units]) / _UNITS[units]
        own[w, [k, 3]] = _step_and_start(grid, name, thickness[w]) * factor
    forms = {
        form: (_matrix(mapping[form]) @ own, mapping[f"{form}_code"])
        for form in _FORMS
        if form in mapping
    }
    return Volume(
        [list(sizes).index(dim) for dim in dims],
        (*(sizes[dim] for dim in dims), 1)[:3],
        np.abs(own[:3, :3]).sum(axis=0),
        forms if mapping else {"sform": (own, 2)},
        units if finest else "unknown",
    )


def _step_and_start(grid: Any, name: Hashable, thickness: float) -> np.ndarray:
    if name not in grid.coords:
        return np.array([thickness, 0])
    places = xr.DataArray(np.atleast_1d(grid[name].values))
    line = fitted(Axis(name, places), Axis(None, None), np.diag([thickness, 1, 1]))
    if line is None:
        raise ValueError(f"NIfTI needs evenly spaced numbers along {name!r}; {_INSTEAD}")
    return np.array([line[0, 0], places.values[0]])
