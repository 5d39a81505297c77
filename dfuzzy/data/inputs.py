"""Telling the kinds of input apart. Each kind's library is imported only when it is needed."""

import os
import sys
from typing import Any

from dfuzzy.data.arrays import read_array, read_npy_file, read_zarr_array
from dfuzzy.data.request import Request
from dfuzzy.data.table import Table


def is_a(value: Any, module: str, *names: str) -> bool:
    """`isinstance`, without importing a module that cannot have made `value`."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, n) for n in names))


def is_tabular(X: Any) -> bool:
    """Whether X is a table with named columns."""
    frames = (("pandas", "DataFrame"), ("dask.dataframe", "DataFrame"))
    return any(is_a(X, *kind) for kind in (*frames, ("dfuzzy.data.parts", "FileTable")))


def opened(X: Any) -> Any:
    """The contents of a path or URL, lazily; anything else as it is."""
    if isinstance(X, str | os.PathLike) or is_a(X, "zarr", "Group"):
        from dfuzzy.data.files import open_data

        return open_data(X)
    return X


def read_table(X: Any, request: Request) -> Table:
    """Any supported input as a table."""
    X = opened(X)
    if is_a(X, "xarray", "DataArray", "Dataset"):
        from dfuzzy.data.labelled import read_labelled

        return read_labelled(X, request)
    if is_tabular(X):
        from dfuzzy.data.tabular import read_tabular

        return read_tabular(X, request)
    if is_a(X, "dfuzzy.data.formats.npy", "NpyFile"):
        return read_npy_file(X, request)
    if is_a(X, "zarr", "Array"):
        return read_zarr_array(X, request)
    return read_array(X, request)
