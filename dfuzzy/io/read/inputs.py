"""Telling the kinds of input apart. Each kind's library is imported only when it is needed."""

import os
import sys
from dataclasses import replace
from typing import Any

from dfuzzy.io.read.arrays import read_array, read_npy_file, read_zarr_array
from dfuzzy.io.request import Derived, Request, as_list
from dfuzzy.io.table import Table


def is_a(value: Any, module: str, *names: str) -> bool:
    """`isinstance`, without importing a module that cannot have made `value`."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, n) for n in names))


def is_tabular(X: Any) -> bool:
    """Whether X is a table with named columns."""
    frames = (("pandas", "DataFrame"), ("dask.dataframe", "DataFrame"))
    return any(is_a(X, *kind) for kind in (*frames, ("dfuzzy.io.dataframes.parts", "Parts")))


def opened(X: Any) -> Any:
    """The contents of a path or URL, lazily; anything else as it is."""
    if isinstance(X, str | os.PathLike) or is_a(X, "zarr", "Group"):
        from dfuzzy.io.read.files import open_data

        return open_data(X)
    return X


def read_table(X: Any, request: Request) -> Table:
    """Any supported input as a table."""
    if request.features is not None and not as_list(request.features):
        raise ValueError("features is empty; name at least one, or leave it out to use them all")
    derived = {key: c for key, c in request.columns.items() if isinstance(c, Derived)}
    if not derived:
        return _read(opened(X), request)
    sources = {**request.columns, **{key: column.name for key, column in derived.items()}}
    table = _read(opened(X), replace(request, columns=sources))
    made = {key: column.function(table.columns[key]) for key, column in derived.items()}
    return replace(table, columns={**table.columns, **made})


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
    return read_array(X, request)
