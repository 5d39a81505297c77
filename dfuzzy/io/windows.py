"""Rows of twice the width: each cell of a grid, then the mean or the median of its window."""

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dfuzzy.io.frames import LabelledFrame
from dfuzzy.io.grid import Sizing
from dfuzzy.io.halos import Stencil
from dfuzzy.io.request import as_list, listing
from dfuzzy.io.table import Table
from dfuzzy.kernels import windows

STATISTICS = {"mean": windows.means, "median": windows.medians}
_MOST_DIMS = 3
_TIME_NAME = re.compile(r"t|(\w+_)?(time|date|year|season|month|week|day|hour|frame)s?", re.I)


def spatial_axes(table: Table, wanted: Any) -> list[int]:
    """The sample axes along which cells are neighbours. Unless named, one alone is no grid."""
    dims = [str(dim) for dim in table.frame.dims]
    if wanted is None:
        axes = [k for k, dim in enumerate(table.frame.dims) if not _is_time(table, dim)]
        axes = axes if len(axes) > 1 else []
    else:
        numbered = dict(enumerate(dims)) if len(dims) == 1 else {}
        numbered |= {int(x[4:]): x for x in dims if x.startswith("dim_") and x[4:].isdecimal()}
        names = [numbered.get(dim, dim) for dim in as_list(wanted)]
        if not names or not set(names) <= set(dims):
            raise ValueError(
                f"spatial_dims must be some of the sample dimensions "
                f"{listing(numbered or dims)}, got {wanted!r}"
            )
        axes = [k for k, dim in enumerate(dims) if dim in names]
    axes = [axis for axis in axes if table.sample_shape[axis] > 1]
    if len(axes) > _MOST_DIMS:
        raise ValueError(
            f"a window has at most {_MOST_DIMS} dimensions; set spatial_dims to some of "
            f"{listing(dims)}"
        )
    return axes


def _is_time(table: Table, dim: Hashable) -> bool:
    if _TIME_NAME.fullmatch(str(dim)):
        return True
    if not isinstance(table.frame, LabelledFrame) or dim not in table.frame.coords:
        return False
    labels = table.frame.coords[dim]
    is_dated = labels.dtype.kind in "mM" or hasattr(labels.values.flat[0], "calendar")
    return (
        is_dated or labels.attrs.get("axis") == "T" or " since " in str(labels.attrs.get("units"))
    )


def window_dtype(stored: np.dtype, statistic: str) -> np.dtype:
    """The dtype of the doubled rows. Medians of integers are integers."""
    if stored.kind in "iu" and statistic == "median":
        return stored.newbyteorder("=")
    return np.dtype(np.float32 if np.can_cast(stored, np.float32) else np.float64)


def beside_windows(
    table: Table,
    axes: list[int],
    window: int,
    statistic: str,
    partial: bool,
    sizing: Callable[[], Sizing],
) -> Table:
    """The table with the statistic of each row's window after its own values.

    Rows with a gap are no neighbours; or, if `partial`, only in the features that they lack.
    """
    if not axes:
        return table.beside(table)
    radii = tuple(window // 2 * (axis in axes) for axis in range(len(table.sample_shape)))
    dtype, nodata = window_dtype(table.values.dtype, statistic), table.nodata
    stencil = Stencil(_Windows(radii, statistic, nodata, partial), radii, 2 * table.width, dtype)
    values: Any = np.moveaxis(table.values, table.feature_axis, 0)
    if table.is_lazy:
        values, waiting = stencil.on_blocks(values, sizing())
    else:
        values, waiting = stencil.on_array(values, sizing().threads), 0
    if nodata is not None:  # a mean may chance to equal it, and has NaN in its gaps
        nodata = np.hstack([nodata, nodata if statistic == "median" else np.nan * nodata])
    held = table.slab_bytes + waiting
    return replace(table, values=values, features_first=True, nodata=nodata, slab_bytes=held)


@dataclass(frozen=True, eq=False)
class _Windows:
    radii: tuple[int, ...]
    statistic: str
    nodata: np.ndarray | None
    partial: bool

    def __call__(self, cells: np.ndarray, inside: np.ndarray, out: np.ndarray) -> None:
        n_features, shape = len(cells), inside.shape
        cells = cells.astype(window_dtype(cells.dtype, "median"), copy=False)
        core = tuple(slice(r, size - r) for r, size in zip(self.radii, shape, strict=True))
        out[:n_features] = cells[:, *core]
        places = np.indices([2 * r + 1 for r in self.radii]).reshape(len(shape), -1)
        offsets = np.asarray(np.ravel_multi_index(tuple(places), shape))
        margin, result = offsets[-1] // 2, np.empty(shape, out.dtype)
        flat = result.ravel()[margin:-margin]
        for j in () if self.partial else range(n_features):
            inside = self._observed(cells, j, inside)
        for j in range(n_features):
            valid = self._observed(cells, j, inside) if self.partial else inside
            STATISTICS[self.statistic](cells[j].ravel(), valid.ravel().view("u1"), offsets, flat)
            out[n_features + j] = result[core]

    def _observed(self, cells: np.ndarray, j: int, valid: np.ndarray) -> np.ndarray:
        if cells.dtype.kind == "f":
            valid = valid & np.isfinite(cells[j])
        for gap in () if self.nodata is None else self.nodata[:, j]:
            with np.errstate(invalid="ignore"):
                stored = gap.astype(cells.dtype)  # so that the cells are not widened to compare
            if stored == gap:
                valid = valid & (cells[j] != stored)
        return valid
