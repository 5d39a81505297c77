"""NetCDF files, through xarray, which unpacks values and masks fill values."""

from collections.abc import Sequence
from typing import Any

import xarray as xr

from dfuzzy.data.storage.paths import File


def open_netcdf(files: Sequence[File], **options: Any) -> xr.Dataset:
    """A lazy Dataset. Several files are joined by their coordinates."""
    options |= {"engine": "netcdf4", "decode_timedelta": False, "cache": False}
    local = [file.local().path for file in files]
    try:
        if len(files) == 1:
            data = xr.open_dataset(local[0], **options)
        else:
            data = xr.open_mfdataset(
                local,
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
