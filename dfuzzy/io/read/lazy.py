"""xarray variables that are read only in the parts that are asked for, without Dask."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from dfuzzy.io.read.decoding import VALID_RANGE, valid_limits, within


@dataclass(repr=False, eq=False)  # a store's repr may hold credentials
class _Boxes(BackendArray):
    array: Any  # under this name, `storage.presence` finds a zarr array inside

    def __post_init__(self) -> None:
        self.shape, self.dtype = self.array.shape, self.array.dtype

    def __getitem__(self, key: Any) -> Any:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._part)

    def _part(self, key: tuple[Any, ...]) -> Any:
        box = tuple(part if isinstance(part, slice) else slice(part, part + 1) for part in key)
        values = np.asarray(self.array[box])
        return values[tuple(slice(None) if isinstance(part, slice) else 0 for part in key)]


def lazy_variable(dims: Sequence[Hashable], array: Any) -> xr.Variable:
    """A variable over anything that has a shape and a dtype, and takes slices that go forwards."""
    return xr.Variable(dims, indexing.LazilyIndexedArray(_Boxes(array)))


def with_ranges_applied(data: xr.Dataset) -> xr.Dataset:
    """Data that xarray decoded, with NaN beyond each variable's valid range.

    Done on opening, because arithmetic and the joining of files make a range untrue.
    """
    for name, old in dict(data.data_vars.variables).items():
        is_numbers = old.ndim and old.dtype.kind in "iuf"
        if not (is_numbers and (limits := valid_limits(old.dtype, old.attrs, old.encoding))):
            continue
        if old.chunks:
            new = xr.Variable(
                old.dims, old.data.map_blocks(_valid, limits=limits, dtype=_floats(old))
            )
        else:
            new = lazy_variable(old.dims, _Valid(old, limits))
        new.attrs = {key: value for key, value in old.attrs.items() if key not in VALID_RANGE}
        new.encoding = old.encoding
        data[name] = new
    return data


def _floats(values: Any) -> np.dtype:
    return np.result_type(values.dtype, np.float32)


def _valid(values: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    return within(values.astype(_floats(values), copy=False), limits, np.nan)


class _Valid:
    def __init__(self, array: xr.Variable, limits: tuple[float, float]) -> None:
        self.array, self.limits = array, limits
        self.shape, self.dtype = array.shape, _floats(array)

    def __getitem__(self, box: tuple[slice, ...]) -> np.ndarray:
        return _valid(self.array[box].values, self.limits)
