"""Lazy times as CF numbers, in units that can be chosen without reading them."""

from typing import Any

import numpy as np

_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_EPOCH = " since 1970-01-01"


def lazy_times_as_numbers(variable: Any) -> Any:
    """Lazy dates of any calendar, or durations, as exact integers. Other variables stay."""
    if not variable.chunks or variable.dtype.kind not in "MmO" or not variable.size:
        return variable
    if variable.dtype.kind == "O":
        return _dates_as_numbers(variable)
    units = _UNITS[np.datetime_data(variable.dtype)[0]]
    # NaT stays the least integer, which xarray reads as NaT.
    numbers = variable.astype(np.int64)
    numbers.attrs = variable.attrs | (
        {"units": units + _EPOCH, "calendar": "proleptic_gregorian"}
        if variable.dtype.kind == "M"
        else {"units": units, "dtype": str(variable.dtype)}
    )
    return numbers.drop_encoding()


def _dates_as_numbers(variable: Any) -> Any:
    """Objects, if they are cftime's."""
    from xarray.coders import CFDatetimeCoder

    first = variable[(0,) * variable.ndim].values.item()
    if not hasattr(first, "calendar"):
        return variable
    dates = variable.copy(data=variable.data.map_blocks(np.asarray, meta=np.array([first])))
    dates.encoding = {"units": _UNITS["us"] + _EPOCH, "calendar": first.calendar, "dtype": "int64"}
    return CFDatetimeCoder().encode(dates).drop_encoding()
