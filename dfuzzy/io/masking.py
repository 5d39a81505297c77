"""Turning the rows outside a mask into gaps, so that nothing later need know of masks."""

from dataclasses import replace
from functools import partial

import numpy as np

from dfuzzy.io.recipes import Recipe
from dfuzzy.io.table import Table

MASK = "mask"


def masked(table: Table) -> Table:
    """The table without its column `MASK`, and with gaps where that is zero or NaN."""
    columns = dict(table.columns)
    mask, gap = columns.pop(MASK), _gap(table)
    blank = partial(_blanked, gap.reshape(table.on_axes([1] * mask.ndim, -1)), table.feature_axis)
    if not table.is_lazy:
        return replace(table, values=blank(table.values, mask), columns=columns)
    import dask.array as da

    axes = tuple(range(table.values.ndim))
    meta = np.empty((0,) * len(axes), gap.dtype)
    inputs = table.values, axes, mask, table.on_samples(axes)
    values = da.blockwise(blank, axes, *inputs, token="masked", align_arrays=False, meta=meta)
    recipes = dict(table.recipes)
    if {table.values.name, mask.name} <= recipes.keys():
        recipes[values.name] = Recipe.joined(blank, [recipes[x.name] for x in (table.values, mask)])
    return replace(table, values=values, columns=columns, recipes=recipes)


def _gap(table: Table) -> np.ndarray:
    """A row of gaps. Integers stay as small as they are if they have a nodata value."""
    dtype = table.values.dtype
    if dtype.kind in "iu" and table.nodata is not None:
        with np.errstate(invalid="ignore"):
            declared = table.nodata[0].astype(dtype)
        if np.array_equal(declared, table.nodata[0]):
            return np.asarray(declared)
    return np.full(table.width, np.nan, np.result_type(dtype, np.float32))


def _blanked(gap: np.ndarray, axis: int, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    kept = mask if mask.dtype == bool else np.abs(mask) > 0 if mask.dtype.kind == "f" else mask != 0
    return np.where(np.expand_dims(kept, axis), values, gap)
