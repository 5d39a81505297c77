"""Matching weights, contexts and spreads that have an index to a table's rows."""

import functools
import itertools
from collections.abc import Sequence
from numbers import Real
from operator import methodcaller
from typing import Any

import dask
import numpy as np
import pandas as pd
from dask.base import is_dask_collection

from dfuzzy.io.dataframes import cells
from dfuzzy.io.dataframes.parts import DaskParts, Parts, meta_of
from dfuzzy.io.recipes import Recipe, repeated
from dfuzzy.io.request import listing


def in_row_order(name: str, values: Any, rows: pd.DataFrame | Parts) -> Any:
    """A Series or DataFrame matched to the rows by its index; anything else as it is."""
    is_lazy = is_dask_collection(values) and hasattr(values, "divisions")
    if not (is_lazy or isinstance(values, pd.Series | pd.DataFrame)):
        return values
    if meta_of(rows).attrs.get(cells.NOTES, {}).get("has_own_index"):
        raise ValueError(
            f"the index of {name} may mean X's row numbers or the index stored in its file; name "
            "a column instead, or pass .values to match the rows by position"
        )
    if is_lazy and isinstance(rows, Parts):
        return _by_part(name, values, values.to_delayed(optimize_graph=False), rows)
    values = values.compute() if is_lazy else values
    first, *others = dask.compute(*rows.indexes()) if isinstance(rows, Parts) else [rows.index]
    values = _matched(name, values, first.append(others) if others else first)
    if not isinstance(rows, DaskParts):
        return values
    import dask.dataframe as dd

    # Each partition is matched again whenever it is computed, as its order may change.
    edges = itertools.pairwise(np.cumsum((0, *rows.lengths)))
    parts = [dask.delayed(values.iloc[start:stop]) for start, stop in edges]
    return _by_part(name, dd.from_delayed(parts, values.iloc[:0], verify_meta=False), parts, rows)


def recipe_for(name: str, values: Any, column: Any) -> Recipe | None:
    """How to match numbers to the partitions of a Dask column, unless they go by position."""
    if isinstance(values, Real):
        return Recipe(functools.partial(repeated, np.float64(values)), (column,))
    if isinstance(values, pd.Series) and values.index.is_unique:
        return Recipe(functools.partial(_numbers_for, name, values), (column,))
    if hasattr(values, "divisions") and values.ndim == 1:
        return Recipe(functools.partial(_numbers_for, name), (values, column))
    return None


def _numbers_for(name: str, values: pd.Series, part: pd.Series) -> np.ndarray:
    return np.asarray(_matched(name, values, part.index).to_numpy(float, na_value=np.nan))


def _by_part(name: str, values: Any, parts: Sequence[Any], rows: Parts) -> Any:
    indexes = rows.indexes()
    if len(parts) != len(indexes):
        raise ValueError(
            f"{name} has {len(parts)} partitions and X has {len(indexes)}; partition them alike, "
            "or pass .values to match the rows by position"
        )
    pairs = zip(parts, indexes, strict=True)
    ordered = [dask.delayed(_matched)(name, part, index) for part, index in pairs]
    if values.ndim == 2:
        return DaskParts(values, ordered)
    dtype = np.dtype(float)
    return rows.array(ordered, methodcaller("to_numpy", dtype, na_value=np.nan), dtype)


def _matched(name: str, values: Any, index: pd.Index) -> Any:
    if values.index.equals(index):
        return values
    if not (values.index.is_unique and index.is_unique):
        fault = "labels are repeated"
    elif (positions := values.index.get_indexer(index)).min(initial=0) < 0:
        fault = f"lacks the label {listing(index[positions < 0][:1])}"
    else:
        return values.iloc[positions]
    raise ValueError(
        f"{name} has another index than X, and {fault}; give it X's index, or pass "
        ".values to match the rows by position"
    )
