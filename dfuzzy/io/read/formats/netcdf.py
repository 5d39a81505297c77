"""NetCDF files, through xarray, which unpacks values and masks fill values."""

import warnings
from collections.abc import Sequence
from typing import Any

import netCDF4
import xarray as xr

from dfuzzy.io.read.formats.classic import check_length
from dfuzzy.io.storage.paths import File


def open_netcdf(files: Sequence[File], default_fills: bool = True, **options: Any) -> xr.Dataset:
    """A lazy Dataset. Several files are joined by their coordinates."""
    options |= {"engine": "netcdf4", "decode_cf": False, "cache": False}
    decode = _with_default_fills if default_fills else _decoded
    local = [file.local().path for file in files]
    for file in files:
        check_length(file.local())
    try:
        if len(files) == 1:
            data = decode(xr.open_dataset(local[0], **options))
        else:
            data = xr.open_mfdataset(
                local,
                preprocess=decode,
                data_vars="minimal",
                coords="minimal",
                compat="override",
                join="exact",
                **options,
            )
    except (OSError, ValueError) as error:
        others = f" and {len(files) - 1} more as one" if len(files) > 1 else " as"
        raise ValueError(f"cannot read {files[0].name}{others} NetCDF data ({error})") from error
    data.encoding["sources"] = [file.url for file in files]
    return data


def _decoded(stored: xr.Dataset) -> xr.Dataset:
    return xr.decode_cf(stored, decode_timedelta=False)


def _with_default_fills(stored: xr.Dataset) -> xr.Dataset:
    """Decoded as by netCDF4: with no `_FillValue`, the type's default is a gap, except in bytes."""
    for name, decoded in _decoded(stored).data_vars.items():
        variable = stored.variables[name]
        dtype, is_numbers = variable.dtype, decoded.ndim and decoded.dtype.kind in "iuf"
        if is_numbers and dtype.itemsize > 1 and "_Unsigned" not in variable.attrs:
            default = dtype.type(netCDF4.default_fillvals[dtype.str[1:]])
            variable.attrs.setdefault("_FillValue", default)
    with warnings.catch_warnings():  # a `missing_value` is a gap too
        warnings.filterwarnings("ignore", "variable .* has multiple fill values")
        return _decoded(stored)
