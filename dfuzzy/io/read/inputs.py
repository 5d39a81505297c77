"""Telling the kinds of input apart. Each kind's library is imported only when it is needed."""

import array
import os
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from dfuzzy.io.masking import MASK, masked
from dfuzzy.io.read.arrays import read_array, read_npy_file, read_zarr_array
from dfuzzy.io.request import Derived, Request, as_list
from dfuzzy.io.scenes import Scenes, read_scenes
from dfuzzy.io.storage.paths import format_of, is_path_list
from dfuzzy.io.table import Table


def is_a(value: Any, module: str, *names: str) -> bool:
    """`isinstance`, without importing a module that cannot have made `value`."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, n) for n in names))


def is_tabular(X: Any) -> bool:
    """Whether X is a table with named columns."""
    frames = (("pandas", "DataFrame"), ("dask.dataframe", "DataFrame"))
    if any(is_a(X, *kind) for kind in (*frames, ("dfuzzy.io.dataframes.parts", "Parts"))):
        return True
    if not hasattr(type(X), "columns"):
        return False
    from narwhals.dependencies import is_into_dataframe

    return is_into_dataframe(X)


def opened(X: Any) -> Any:
    """The contents of a path or URL, lazily; anything else as it is."""
    if isinstance(X, str | os.PathLike) or is_path_list(X) or is_a(X, "zarr", "Group", "Array"):
        from dfuzzy.io.read.files import open_data

        return open_data(X)
    return X


def read_table(X: Any, request: Request) -> Table:
    """Any supported input as a table."""
    if isinstance(X := opened(X), Scenes):
        return read_scenes(X, request, read_table)
    if request.features is not None and not as_list(request.features):
        raise ValueError("features is empty; name at least one, or leave it out to use them all")
    derived = {key: c for key, c in request.columns.items() if isinstance(c, Derived)}
    sources = {**request.columns, **{key: column.name for key, column in derived.items()}}
    if MASK in sources:
        sources[MASK] = _opened_mask(sources[MASK], X)
    table = _read(X, replace(request, columns=sources))
    made = {key: column.function(table.columns[key]) for key, column in derived.items()}
    table = replace(table, columns={**table.columns, **made})
    return masked(table) if MASK in sources else table


def _opened_mask(mask: Any, X: Any) -> Any:
    """A mask as a column's source. Text names a file if it has a file's ending, or is a folder."""
    if isinstance(mask, str):
        is_variable = is_a(X, "xarray", "DataArray") and mask in X.coords
        is_variable |= is_a(X, "xarray", "Dataset") and mask in X.variables
        if is_variable or not (format_of(mask) or (os.path.exists(mask) and not is_tabular(X))):
            return mask
    if isinstance(mask, str | os.PathLike):
        from dfuzzy.io.read.files import open_classes

        mask = open_classes(mask)
    mask = opened(mask)
    if is_a(mask, "xarray", "DataArray", "Dataset"):
        from dfuzzy.io.read.masks import only_layer

        layer = only_layer(mask)
        return layer if is_a(X, "xarray", "DataArray", "Dataset") else _bare(layer)
    if is_a(mask, "zarr", "Array") or is_a(mask, "dfuzzy.io.read.formats.npy", "NpyFile"):
        import dask.array as da

        return da.from_array(mask, name=False, meta=np.empty((0,) * mask.ndim, mask.dtype))
    if is_tabular(mask):
        raise ValueError("the mask is a table; give one column of it, or name a column of the data")
    return mask


def _bare(layer: Any) -> Any:
    """A mask for data without labels, with its declared gaps left out."""
    gap = layer.attrs.get("_FillValue")
    return (layer if gap is None else layer.where(layer != gap, 0)).data


def _read(X: Any, request: Request) -> Table:
    if is_a(X, "xarray", "DataArray", "Dataset"):
        from dfuzzy.io.read.labelled import read_labelled

        return read_labelled(X, request)
    if is_tabular(X):
        from dfuzzy.io.dataframes.tabular import read_tabular

        return read_tabular(X, request)
    if is_a(X, "dfuzzy.io.read.formats.npy", "NpyFile"):
        return read_npy_file(X, request)
    if is_a(X, "zarr", "Array"):
        return read_zarr_array(X, request)
    _refuse_unknown(X)
    return read_array(X, request)


def _refuse_unknown(X: Any) -> None:
    """NumPy would walk through any object that has items, perhaps for ever, and drop its names."""
    kind = type(X)
    is_array = hasattr(X, "__array_interface__") or hasattr(kind, "__array__")
    if is_a(X, "dask.dataframe", "Series"):
        remedy = "pass X.to_frame()"
    elif hasattr(kind, "columns"):
        remedy = "collect it as a pandas, Polars or Arrow table, or pass the path of its files"
    elif is_array or isinstance(X, list | tuple | range | memoryview | array.array):
        return
    elif is_a(X, "scipy.sparse", "sparray", "spmatrix"):
        remedy = "sparse data is not supported, so pass X.toarray()"
    else:
        remedy = "pass its numbers as an array, a DataFrame or xarray data, or pass a path"
    raise TypeError(f"cannot cluster X of the type {kind.__module__}.{kind.__name__}; {remedy}")
