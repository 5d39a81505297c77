"""The grid mapping: the variable whose attributes hold a grid's CRS and GDAL's ways to place it.

Slicing leaves attributes as they were, so they are brought into line with the coordinates here.
"""

import json
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from dfuzzy.io.location.axes import EAST, NORTH, TURNED, find_axis, fitted, fitted_turned

# As rioxarray names them. All three count pixels from the grid's corner.
TRANSFORM, GCPS, RPCS = "GeoTransform", "gcps", "rpcs"
_CUT = "image_transform"  # in place of TRANSFORM, where the axes count the pixels of a file
UNEVEN = "source_"  # before a name, where the pixels that it counts were since picked unevenly
SCAN = "voxel_size"  # in the mapping of a scan, which lies in a scanner and not on the ground
_USUAL_NAME = "spatial_ref"
_KEYS = {"crs_wkt", "grid_mapping_name", "spatial_ref", TRANSFORM, GCPS, RPCS, UNEVEN + TRANSFORM}
_KEYS |= {UNEVEN + GCPS, UNEVEN + RPCS, SCAN}


def is_mapping(variable: Any) -> bool:
    """Whether a variable is there to carry a CRS or a placement."""
    is_repeated = variable.ndim == 1 and "grid_mapping_name" in variable.attrs  # by a join
    return is_repeated or bool(variable.size == 1 and _KEYS & set(variable.attrs))


def is_unrectified(mapping: Mapping[Any, Any]) -> bool:
    """Whether only control points or polynomials place the grid, so that its axes are pixels."""
    transform = as_matrix(mapping.get(TRANSFORM))
    is_placed = transform is not None and not np.array_equal(transform, np.eye(3))
    return bool({GCPS, RPCS} & set(mapping)) and not is_placed


def as_matrix(text: Any) -> np.ndarray | None:
    """The transform that GDAL's six numbers stand for."""
    numbers = text.split() if isinstance(text, str) else np.ravel(text)
    if len(numbers) != 6:
        return None
    c, a, b, f, d, e = map(float, numbers)
    return np.array([[a, b, c], [d, e, f], [0, 0, 1]])


def as_text(transform: np.ndarray) -> str:
    """The reverse of `as_matrix`."""
    return " ".join(map(str, transform[:2, [2, 0, 1]].ravel().tolist()))


def is_turned(transform: np.ndarray | None) -> bool:
    """Whether a transform rotates or shears."""
    return transform is not None and bool(transform[0, 1] or transform[1, 0])


def find_mapping(
    X: xr.Dataset, lead: xr.Variable, dims: Sequence[Hashable]
) -> tuple[str, dict[Any, Any]] | None:
    """The name and the attributes of the mapping of the variable `lead`, if it has one."""
    present = [str(name) for name, x in X.variables.items() if is_mapping(x)]
    # CF's long form is "crs: x y other: lat lon". The one for the grid's own axes is wanted.
    words = str((lead.encoding | lead.attrs).get("grid_mapping", "")).replace(":", ": ").split()
    declared = [word.rstrip(":") for word in words]
    own = [declared[k] for k, word in enumerate(words[1:]) if word in dims]
    for name in (*own, *declared, _USUAL_NAME, *present):
        if name in present:
            return name, dict(X.variables[name].attrs)
    # GDAL writes zarr with `_CRS`, and rioxarray takes `crs` where there is no mapping.
    crs = lead.attrs.get("_CRS", lead.attrs.get("crs"))
    crs = crs.get("wkt") if isinstance(crs, Mapping) else crs
    return (_USUAL_NAME, {"spatial_ref": crs}) if isinstance(crs, str) else None


def current(grid: xr.Dataset, dims: Sequence[Hashable], stale: Mapping[Any, Any]) -> dict[Any, Any]:
    """A mapping's attributes, true of the grid as it now is."""
    attrs = dict(stale)
    x, y = (find_axis(grid, dims, way) for way in (EAST, NORTH))
    if x is None or y is None or x.dim == y.dim:
        return _set_aside(attrs) if x or y else attrs
    declared = as_matrix(attrs.get(TRANSFORM))
    if is_unrectified(attrs):
        key, declared = _CUT, as_matrix(attrs.get(_CUT, "0 1 0 0 0 1"))
        now = fitted(x, y, declared)
    elif declared is None:
        return attrs
    elif is_turned(declared) and set(TURNED) <= set(grid.coords):
        key, now = TRANSFORM, fitted_turned(grid, x.dim, y.dim, declared)
    elif is_turned(declared):
        return attrs  # nothing records a cut
    else:
        key, now = TRANSFORM, fitted(x, y, declared)
    if now is None or declared is None:
        return _set_aside(attrs)
    if not np.array_equal(now, declared):
        attrs |= _moved(attrs, np.linalg.solve(now, declared))
    return attrs | {key: as_text(now)}


def _set_aside(attrs: Mapping[Any, Any]) -> dict[Any, Any]:
    """Under other names, because GDAL would trust them over the coordinates."""
    return {UNEVEN + key if key in (TRANSFORM, GCPS, RPCS) else key: x for key, x in attrs.items()}


def _moved(attrs: Mapping[Any, Any], move: np.ndarray) -> dict[str, str]:
    """Control points and polynomials for other pixels; `move` takes the old to the new."""
    moved = {}
    if GCPS in attrs:
        points = json.loads(attrs[GCPS])
        for point in (feature["properties"] for feature in points["features"]):
            point["col"], point["row"], _ = (move @ [point["col"], point["row"], 1]).tolist()
        moved[GCPS] = json.dumps(points)
    if RPCS in attrs:
        model = json.loads(attrs[RPCS])
        for k, name in enumerate(("samp", "line")):  # counted from the first pixel's middle
            model[f"{name}_off"] = (model[f"{name}_off"] + 0.5) * move[k, k] + move[k, 2] - 0.5
            model[f"{name}_scale"] *= move[k, k]
        moved[RPCS] = json.dumps(model)
    return moved
