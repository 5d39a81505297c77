"""Reading values that come with a spread each, as rows of twice the width."""

from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from dfuzzy.io.assembly import take_features
from dfuzzy.io.read.inputs import is_a, is_tabular, opened, read_table
from dfuzzy.io.recipes import Recipe, repeated
from dfuzzy.io.request import Request, as_list, locate
from dfuzzy.io.table import Table


def read_with_spreads(X: Any, spread: Any, request: Request) -> Table:
    """A table of X's features and then their spreads.

    `spread` has X's shape, names variables or columns of X, or is one number or one per feature.
    """
    X = opened(X)
    is_named = isinstance(spread, str | list | tuple) and all(isinstance(x, str) for x in spread)
    names = as_list(spread) if is_named else []
    table = read_table(X, replace(request, needs_lengths=True, reserved=names))
    request = replace(request, needs_lengths=True, columns={}, nodata=None)
    if is_named:
        dims = None if is_tabular(X) else table.schema.dims
        spreads = read_table(X, replace(request, features=names, feature_dims=dims, expected=None))
    elif isinstance(spread, Real | None):
        spreads = _uniform(table, np.full(table.width, spread or 0))
    elif isinstance(spread, list | tuple | np.ndarray) and np.shape(spread) == (table.width,):
        spreads = _uniform(table, np.asarray(spread))
    else:
        spreads = read_table(_like(X, opened(spread)), request)
        if (own := spreads.schema.names) and set(own) == set(table.schema.labels):
            spreads = take_features(spreads, locate(table.schema.labels, own, "spread"))
    if (spreads.sample_shape, spreads.width) != (table.sample_shape, table.width):
        raise ValueError(
            f"spread must match X's {table.sample_shape} samples of {table.width} features, "
            f"got {spreads.sample_shape} of {spreads.width}"
        )
    return table.beside(spreads)


def _uniform(table: Table, spreads: np.ndarray) -> Table:
    """A table like another whose every row is `spreads`."""
    dtype = np.result_type(table.values.dtype, np.float32)
    row = spreads.astype(dtype).reshape(table.on_axes([1] * len(table.sample_shape), -1))
    if not table.is_lazy:
        return replace(table, values=np.broadcast_to(row, table.values.shape), nodata=None)
    import dask.array as da

    values = da.broadcast_to(row, table.values.shape, table.values.chunks)
    recipes = {}
    if own := table.recipes.get(table.values.name):
        recipes[values.name] = Recipe.joined(partial(repeated, row[0]), [own])
    return replace(table, values=values, nodata=None, recipes=recipes)


def _like(X: Any, spread: Any) -> Any:
    """Spreads with the dimensions and labels of X, in its order."""
    if is_tabular(X):
        from dfuzzy.io.dataframes.matching import in_row_order
        from dfuzzy.io.dataframes.tabular import as_rows

        return in_row_order("spread", spread, as_rows(X))
    if (
        is_a(X, "xarray", "DataArray")
        and np.shape(spread) == X.shape
        and not hasattr(spread, "dims")
    ):
        return X.copy(data=spread).drop_attrs()
    if is_a(X, "xarray", "DataArray", "Dataset") and is_a(spread, "xarray", "DataArray", "Dataset"):
        lead = X if is_a(X, "xarray", "DataArray") else max(X.values(), key=lambda v: v.ndim)
        shared = {dim: X[dim] for dim in spread.indexes if dim in X.indexes}
        return spread.sel(shared).broadcast_like(lead).transpose(*lead.dims, ...)
    return spread
