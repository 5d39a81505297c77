"""What an array's numbers mean by its attributes: sign, gaps, valid range and packing.

An array arrives as it is stored, or as xarray decoded it. xarray moves what it has applied from
the attributes to the encoding, and applies neither valid ranges nor netCDF's default fill.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.base import is_dask_collection

from dfuzzy.io.storage.paths import FORMATS

Attributes = Mapping[Any, Any]

VALID_RANGE = ("valid_range", "valid_min", "valid_max")
_NODATA = ("_FillValue", "missing_value", "nodata", "nodatavals")
# netCDF4 has this table, but is optional, and xarray has other engines.
DEFAULT_FILLS = {
    "i2": -(2**15) + 1,
    "u2": 2**16 - 1,
    "i4": -(2**31) + 1,
    "u4": 2**32 - 1,
    "i8": -(2**63) + 2,
    "u8": 2**64 - 2,
    "f4": 9.969209968386869e36,
    "f8": 9.969209968386869e36,
}


@dataclass(frozen=True)
class Packing:
    """A value is `stored * scale + offset`. Either may be an array, with a number for each band."""

    scale: Any = 1.0
    offset: Any = 0.0

    @classmethod
    def of(cls, attributes: Attributes) -> "Packing":
        """The packing that CF attributes declare."""
        return cls(attributes.get("scale_factor", 1.0), attributes.get("add_offset", 0.0))

    def __bool__(self) -> bool:
        return bool(np.any(np.not_equal(self.scale, 1)) or np.any(self.offset))

    def dtype(self, stored: np.dtype) -> np.dtype:
        """The narrowest floats that tell all the stored numbers apart."""
        is_far_off = np.any(np.abs(self.offset) > 2**20 * np.abs(self.scale))
        return np.result_type(stored, np.float64 if is_far_off else np.float32)

    def unpack(self, stored: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """The values, rounded step by step as xarray does it."""
        values = stored.astype(dtype)
        values *= self.scale
        values += self.offset
        return values


def decoded(array: Any, attrs: Attributes, encoding: Attributes) -> tuple[Any, tuple[float, ...]]:
    """The values of a NumPy or Dask array, and those among them that stand for gaps.

    Integers stay integers unless they are packed.
    """
    if array.dtype.kind not in "iuf":
        return array, ()
    if Packing.of(attrs) and not _is_as_read(array.dtype, encoding):
        raise ValueError(
            "the data has a scale_factor or add_offset, but was computed since it was read, so "
            "they may be applied already; open the file with mask_and_scale=True, or apply them "
            "with xarray.decode_cf, or remove them with drop_attrs()"
        )
    nodata = [x for key in _NODATA for x in _numbers(attrs, key)]
    nodata += _default_fill(array.dtype, attrs, encoding)
    if _is_unsigned(attrs) and array.dtype.kind == "i":
        array = array.astype(f"u{array.dtype.itemsize}")
        nodata = [x % 256**array.dtype.itemsize for x in nodata]
    limits = valid_limits(array.dtype, attrs, encoding)
    if packing := Packing.of(attrs):
        # Dask cuts a scale for each band to fit the blocks, if it is an argument.
        work = functools.partial(_unpacked, dtype=packing.dtype(array.dtype), gaps=(nodata, limits))
        scale, offset = np.asarray(packing.scale), np.asarray(packing.offset)
        return _blockwise(work, array, scale, offset), ()
    if limits:
        gap = np.nan if array.dtype.kind == "f" else _beyond(array.dtype, limits)
        array = _blockwise(functools.partial(within, limits=limits, gap=gap), array)
        nodata += [] if np.isnan(gap) else [gap]
    return array, tuple({float(x) for x in nodata})


def valid_limits(
    dtype: np.dtype, attrs: Attributes, encoding: Attributes
) -> tuple[float, float] | None:
    """The lowest and highest valid number of an array as it stands, if they rule out any."""
    limits = _numbers(attrs, "valid_range")
    if len(limits) != 2:
        lows, highs = (_numbers(attrs, key) for key in ("valid_min", "valid_max"))
        limits = [*(lows[:1] or [-np.inf]), *(highs[:1] or [np.inf])]
    # In what GDAL has read, the range is either applied or a mere tag.
    if np.isinf(limits).all() or "rasterio_dtype" in encoding or not _is_as_read(dtype, encoding):
        return None
    stored = np.dtype(encoding.get("dtype", dtype))
    if stored.kind in "iu" and _is_unsigned({**encoding, **attrs}):
        stored = np.dtype(f"u{stored.itemsize}")
        limits = [x % 256**stored.itemsize if isinstance(x, int) else x for x in limits]
    if stored.kind in "iu" and (packing := Packing.of({**encoding, **attrs})):
        limits = _as_packed(limits, stored, packing)
    if applied := Packing.of(encoding):
        limits = sorted(applied.unpack(np.array(limits), dtype).tolist())
    return None if dtype.kind != "f" and _beyond(dtype, limits) is None else (limits[0], limits[1])


def within(values: np.ndarray, limits: tuple[float, float], gap: Any) -> np.ndarray:
    """The values, with `gap` for those beyond the limits."""
    return np.where(_outside(values, limits), values.dtype.type(gap), values)


def _numbers(attributes: Attributes, key: str) -> list[Any]:
    """An attribute's numbers. netCDF4 too ignores text, such as the "40.f" of Argo's files."""
    return [x.item() for x in np.ravel(attributes.get(key, [])) if isinstance(x, np.number)]


def _is_unsigned(attributes: Attributes) -> bool:
    return str(attributes.get("_Unsigned")).lower() == "true"


def _is_as_read(dtype: np.dtype, encoding: Attributes) -> bool:
    """xarray's arithmetic keeps attributes that it has made untrue, but drops the encoding."""
    return dtype.kind != "f" or "dtype" in encoding or "source" in encoding


def _default_fill(dtype: np.dtype, attrs: Attributes, encoding: Attributes) -> list[Any]:
    """What netCDF leaves in unwritten cells, as the array now has it."""
    fill = DEFAULT_FILLS.get(np.dtype(encoding.get("dtype", dtype)).str[1:])
    is_netcdf = str(encoding.get("source")).lower().endswith(FORMATS["netcdf"])
    if fill is None or not is_netcdf or {"_FillValue", "_Unsigned"} & {*attrs, *encoding}:
        return []
    applied = Packing.of(encoding)
    return [applied.unpack(np.array([fill]), dtype).item() if applied else fill]


def _as_packed(limits: list[Any], stored: np.dtype, packing: Packing) -> list[Any]:
    """CF gives the range in the stored type. Floats are unpacked values, as in NOAA's files,
    unless no stored number could stand for them.
    """
    if any(isinstance(x, int) for x in limits):
        return limits
    packed = np.sort(np.rint((np.array(limits) - packing.offset) / packing.scale))
    finite, bounds = packed[np.isfinite(packed)], np.iinfo(stored)
    return list(packed) if ((bounds.min <= finite) & (finite <= bounds.max)).all() else limits


def _beyond(dtype: np.dtype, limits: Any) -> Any:
    """An integer of this type that is not valid, if there is one."""
    bounds = np.iinfo(dtype)
    return bounds.min if bounds.min < limits[0] else bounds.max if bounds.max > limits[1] else None


def _outside(values: np.ndarray, limits: tuple[float, float]) -> Any:
    with np.errstate(over="ignore"):  # limits are compared in the values' precision
        return (values < limits[0]) | (values > limits[1])


def _unpacked(stored: np.ndarray, scale: Any, offset: Any, dtype: np.dtype, gaps: Any) -> Any:
    values, (nodata, limits) = Packing(scale, offset).unpack(stored, dtype), gaps
    for number in nodata:
        values[stored == number] = np.nan
    if limits:
        values[_outside(stored, limits)] = np.nan
    return values


def _blockwise(function: Any, array: Any, *others: np.ndarray) -> Any:
    if not is_dask_collection(array):
        return function(np.asarray(array), *others)
    import dask.array as da

    dtype = function(np.zeros(1, array.dtype), *(x.ravel()[:1] for x in others)).dtype
    return da.core.elemwise(function, array, *others, dtype=dtype)
