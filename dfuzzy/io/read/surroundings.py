"""What in xarray data says where its samples lie, and so goes with their results."""

from collections.abc import Hashable, Sequence

import xarray as xr

from dfuzzy.io.frames import CLUSTER, LabelledFrame, free_names
from dfuzzy.io.location.axes import EAST, NORTH
from dfuzzy.io.location.mappings import current, find_mapping, is_mapping
from dfuzzy.io.storage.paths import SMALL_BYTES


def not_measured(X: xr.Dataset) -> set[Hashable]:
    """The variables that only describe a grid: bounds, mappings, and each pixel's position."""
    described = [each.encoding | each.attrs for each in X.coords.variables.values()]
    bounds = {attrs.get(key) for attrs in described for key in ("bounds", "climatology")}
    mappings = {name for name, variable in X.variables.items() if is_mapping(variable)}
    return bounds | mappings | {name for name in _positions(X) if X[name].ndim > 1}


def _positions(X: xr.Dataset) -> list[Hashable]:
    """Longitudes and latitudes that the data does not list among its coordinates."""
    variables = X.data_vars.variables.items()
    return [name for name, x in variables if EAST.is_degrees(x) or NORTH.is_degrees(x)]


def frame_of(
    X: xr.Dataset, features: Sequence[Hashable], lead: xr.Variable, dims: tuple[Hashable, ...]
) -> LabelledFrame:
    """The frame of samples along `dims`, which lie as those of the variable `lead` do."""
    mapping = find_mapping(X, lead, dims)
    X = X.set_coords([name for name in _positions(X) if name not in features])
    kept = X.coords.to_dataset().drop_vars(
        name
        for name, x in X.coords.variables.items()
        if is_mapping(x) or not set(x.dims) <= set(dims)
    )
    if any({"scale_factor", "add_offset"} & set(x.attrs) for x in kept.variables.values()):
        kept = xr.decode_cf(kept, decode_times=False, decode_coords=False)
    if CLUSTER in kept.coords:
        kept = kept.rename_vars({CLUSTER: free_names([CLUSTER], [*kept.coords, *dims])[0]})
    attrs = {}
    if mapping:
        attrs["grid_mapping"], stale = mapping
        kept.coords[mapping[0]] = xr.Variable((), 0, current(kept, dims, stale))
    for name, x in dict(kept.coords.variables).items():
        if x.ndim > 1 and x.nbytes > SMALL_BYTES and not (x.chunks or x._in_memory):
            kept.coords[name] = x.chunk(dict.fromkeys(x.dims, "auto"))  # writers stream these
    axis = next((k for k, dim in enumerate(lead.dims) if dim not in dims), int(len(dims) == 1))
    return LabelledFrame(dims, axis, attrs, coords=kept.coords)
