"""NetCDF files, through xarray, which unpacks values and masks fill values."""

import warnings
from collections.abc import Hashable, Sequence
from pathlib import PurePosixPath
from typing import Any, cast

import numpy as np
import xarray as xr

from dfuzzy.io.location.mappings import is_mapping
from dfuzzy.io.read.decoding import DEFAULT_FILLS
from dfuzzy.io.read.formats.classic import check_length
from dfuzzy.io.read.lazy import with_ranges_applied
from dfuzzy.io.request import listing
from dfuzzy.io.storage.paths import File


def open_netcdf(
    files: Sequence[File], default_fills: bool = True, group: str = "", **options: Any
) -> xr.Dataset:
    """A lazy Dataset. Several files are joined by their coordinates."""
    options |= {"engine": "netcdf4", "decode_cf": False, "cache": False}
    options |= {"chunks": {}} if len(files) > 1 else {}
    decode = _with_gaps if default_fills else _decoded
    for file in files:
        check_length(file.local())
    try:
        parts = [decode(_stored(file, group, options)) for file in files]
        data = parts[0] if len(parts) == 1 else _joined(parts)
    except (OSError, ValueError) as error:
        others = f" and {len(files) - 1} more as one" if len(files) > 1 else " as"
        raise ValueError(f"cannot read {files[0].name}{others} NetCDF data ({error})") from error
    data.encoding["sources"] = [file.url for file in files]
    return data


def _stored(file: File, group: str, options: dict[str, Any]) -> xr.Dataset:
    """A group, with the coordinates that those above it have for its dimensions."""
    path = file.local().path
    if not group and (root := xr.open_dataset(path, **options)).data_vars:
        return root
    groups = xr.open_groups(path, **options)
    filled = [name[1:] for name, data in groups.items() if data.data_vars and name != "/"]
    if not (group or filled):
        return groups["/"]
    if group not in filled:
        lack = (
            f"it has no group {group!r} with variables" if group else "its variables are in groups"
        )
        raise ValueError(f"{lack}; add one of {listing(filled)} to the path, after a /")
    data = groups[f"/{group}"]
    for parent in PurePosixPath("/", group).parents:
        above = groups[str(parent)].variables.items()
        data = data.assign_coords(
            {
                name: x
                for name, x in above
                if name not in data.variables
                and (is_mapping(x) or (x.dims == (name,) and x.size == data.sizes.get(name)))
            }
        )
    return data


def _decoded(stored: xr.Dataset) -> xr.Dataset:
    return xr.decode_cf(stored, decode_timedelta=False)


def _with_gaps(stored: xr.Dataset) -> xr.Dataset:
    """Decoded as by netCDF4: with no `_FillValue`, the type's default is a gap, except in bytes."""
    for name, decoded in _decoded(stored).data_vars.items():
        variable = stored.variables[name]
        dtype, is_numbers = variable.dtype, decoded.ndim and decoded.dtype.kind in "iuf"
        if is_numbers and dtype.itemsize > 1 and "_Unsigned" not in variable.attrs:
            variable.attrs.setdefault("_FillValue", dtype.type(DEFAULT_FILLS[dtype.str[1:]]))
    with warnings.catch_warnings():  # a `missing_value` is a gap too
        warnings.filterwarnings("ignore", "variable .* has multiple fill values")
        return with_ranges_applied(_decoded(stored))


def _joined(parts: list[xr.Dataset]) -> xr.Dataset:
    """Files that each hold some of the variables or of the cells, and agree on what they share."""
    firsts: dict[Hashable, xr.Variable] = {}
    own = set()  # single values that are true of one file only, such as a sensor's height
    for part in parts:
        for name, variable in part.variables.items():
            first = firsts.setdefault(name, variable)
            _check_meaning(name, first, variable)
            if not (variable.ndim or first.equals(variable)):
                own.add(name)
    mappings = {name: ((), 0, x.attrs) for name, x in firsts.items() if is_mapping(x)}
    alike = [part.drop_vars([*own, *mappings], errors="ignore") for part in parts]
    try:
        data = xr.combine_by_coords(
            alike,
            compat="equals",
            data_vars="minimal",
            coords="minimal",
            join="exact",
            combine_attrs="override",
        )
    except xr.MergeError as error:
        raise ValueError(
            f"{str(error).partition('. ')[0]}; narrow the pattern to files that belong together"
        ) from error
    for dim, index in data.indexes.items():
        if not index.is_unique and all(len(index) > part.sizes.get(dim, 0) for part in parts):
            raise ValueError(f"they overlap along {dim!r}; narrow the pattern")
    return cast(xr.Dataset, data).assign_coords(mappings)


def _check_meaning(name: Hashable, first: xr.Variable, other: xr.Variable) -> None:
    # Tiles of one grid each have their own GeoTransform.
    keys = {*first.attrs, *other.attrs} - {"GeoTransform"} if is_mapping(first) else {"units"}
    for key in sorted(keys):
        one, two = first.attrs.get(key), other.attrs.get(key)
        if not (one is None or two is None or np.array_equal(one, two)):
            raise ValueError(
                f"the {key} of {name!r} is {one!r} in one and {two!r} in another; convert them, "
                "or narrow the pattern"
            )
