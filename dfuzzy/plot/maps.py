"""Maps of a gridded result, of any size and with any further dimensions."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import dask
import numpy as np
import xarray as xr
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from scipy.special import entr

from dfuzzy.analysis.outcome import Outcome, Source
from dfuzzy.io.frames import CLUSTER
from dfuzzy.io.location.mappings import is_mapping
from dfuzzy.plot.style import WIDTH, colors, name_ticks, panels, plain, whole_ticks

_MOST_CELLS = 1000  # along a side of the picture
_MOST_SLICES = 6
_MOST_LOOKS = 64  # slices whose labels are read, to find those that hold data
_LATITUDES, _LONGITUDES = ("lat", "latitude"), ("lon", "long", "longitude")
_UPWARD = (*_LATITUDES, "y", "rlat", "northing", "south_north", "row")
_ACROSS = (*_LONGITUDES, "x", "rlon", "easting", "west_east", "col", "column")


def label_map(result: Source, at: Mapping[str, int] | None = None) -> Figure:
    """Each cell in its cluster's colour; skipped cells are blank.

    `at` picks positions along dimensions, as in `{"time": 0}`. Of the dimensions left beside
    the map's two, up to six slices that hold data are shown.
    """
    outcome = Outcome.of(result)
    layers, count = _layers(outcome, at), outcome.n_clusters
    look = {"cmap": ListedColormap(colors(count)), "vmin": -0.5, "vmax": count - 0.5}
    figure, bar = _draw(layers, "label", "cluster", look)
    whole_ticks(bar.ax.yaxis, 20)
    return figure


def uncertainty_map(result: Source, at: Mapping[str, int] | None = None) -> Figure:
    """The entropy of each cell's memberships, from 0 (crisp) to 1 (uniform).

    A result with only typicalities shows 1 minus the highest. `at` is as for `label_map`.
    """
    layers = _layers(Outcome.of(result), at)
    name = uncertainty_source(layers)
    if name is None:
        raise ValueError("this result has only labels; write it with memberships or uncertainty")
    title = "1 - highest typicality" if name == "typicality" else "uncertainty"
    return _draw(layers, name, title, {"cmap": "viridis", "vmin": 0, "vmax": 1})[0]


def uncertainty_source(layers: Any) -> str | None:
    """The layer that an uncertainty map is made from, if there is one."""
    return next((n for n in ("uncertainty", "membership", "typicality") if n in layers), None)


def _layers(outcome: Outcome, at: Mapping[str, int] | None) -> xr.Dataset:
    if outcome.layers is None or not outcome.is_grid:
        raise ValueError("a map needs the stored result of a grid; for tables, use a projection")
    sizes = dict(outcome.layers["label"].sizes)
    for dim, position in (at or {}).items():
        if not -sizes.get(dim, 0) <= position < sizes.get(dim, 0):
            raise ValueError(f"at must give positions within {sizes}, got {at}")
    if len(sizes) - len(at or {}) < 2:
        raise ValueError(f"at must leave two of the dimensions {list(sizes)} for the map")
    return outcome.layers.isel(at)


def _cells(layer: xr.DataArray) -> xr.DataArray:
    """One number for each cell, and NaN for skipped ones; still lazy."""
    if layer.name == "typicality":
        return 1 - layer.max(CLUSTER, skipna=False)
    if layer.name == "membership":
        total = layer.sum(CLUSTER, skipna=False)  # below 1 with a context
        entropy = xr.apply_ufunc(entr, layer / total.where(total > 0), dask="allowed")
        return entropy.sum(CLUSTER, skipna=False) / math.log(max(layer.sizes[CLUSTER], 2))  # type: ignore[no-any-return]
    return layer.where(layer >= 0)


def _draw(layers: xr.Dataset, name: str, title: str, look: Mapping[str, Any]) -> tuple[Figure, Any]:
    layer = layers[name]
    up, across, others = _roles(layer)
    y, x = _Side(layer, up), _Side(layer, across)
    slices, n_slices = _slices(layers["label"].isel({up: y.stride, across: x.stride}), others)
    aspect = _aspect(y, x)
    shape = aspect * y.length / x.length if aspect else 0.55
    columns = min(len(slices), 2 if shape < 0.8 else 3)
    height = min((WIDTH - 2) / columns * shape, 7) + 0.45
    figure, axes = panels(len(slices), columns, height, sharex=True, sharey=True)
    for ax, where in zip(axes, slices, strict=True):
        cells = _cells(layer.isel({**where, up: y.stride, across: x.stride}))
        values = cells.transpose(up, across).to_numpy()[np.ix_(y.order, x.order)]
        image = ax.pcolorfast(x.edges, y.edges, np.ma.masked_invalid(values), **look)
        image.set_interpolation("nearest")  # between two labels there is no third
        ax.set_ylim(*y.edges[[-1, 0] if y.counts_cells else [0, -1]])
        ax.set_aspect(aspect or "auto")
        ax.spines[:].set_visible(True)
        ax.ticklabel_format(style="plain", useOffset=False)
        fixed = [dim for dim in cells.coords if dim in where or _is_position(cells[dim])]
        named = {dim: _text(cells[dim])[0] for dim in fixed}
        caption = [f"{plain(dim)} = {plain(text)}" for dim, text in (where | named).items()]
        ax.set_title(", ".join(caption), fontsize=9)
    for side, axis, most in ((x, axes[0].xaxis, 6 // columns + 1), (y, axes[0].yaxis, 8)):
        if side.names is not None:
            name_ticks(axis, side.names, most)
        elif side.counts_cells:
            whole_ticks(axis, most)
    for ax in axes:
        spec = ax.get_subplotspec()
        ax.set_xlabel(x.title * spec.is_last_row(), fontsize=9)
        ax.set_ylabel(y.title * spec.is_first_col(), fontsize=9)
    notes = [f"{len(slices)} of {n_slices:,} slices"] * (len(slices) < n_slices)
    notes += [f"1 cell in {side.step:,} along {side.title}" for side in (y, x) if side.step > 1]
    if notes:
        figure.suptitle("Showing " + ", ".join(notes), fontsize=9)
    figure.set_layout_engine("compressed")
    return figure, figure.colorbar(image, ax=axes, label=title, aspect=30, pad=0.02)


def _roles(layer: xr.DataArray) -> tuple[Hashable, Hashable, list[Hashable]]:
    """The dimension that points up, the one that runs across, and the rest."""
    dims = [dim for dim in layer.dims if dim != CLUSTER]
    # Where names do not tell, the last two that have any extent.
    unnamed = sorted(dims, key=lambda dim: layer.sizes[dim] > 1)
    up, across = (
        next((dim for dim in dims if str(dim).lower() in names), None)
        for names in (_UPWARD, _ACROSS)
    )
    across = across or [dim for dim in unnamed if dim != up][-1]
    up = up or [dim for dim in unnamed if dim != across][-1]
    return up, across, [dim for dim in dims if dim not in (up, across)]


def _slices(labels: xr.DataArray, dims: list[Hashable]) -> tuple[list[dict[Any, Any]], int]:
    """Positions along the further dimensions that hold data, and how many there are in all."""
    shape = [labels.sizes[dim] for dim in dims]
    total = math.prod(shape)

    def at(position: int) -> dict[Any, Any]:
        return dict(zip(dims, np.unravel_index(position, shape), strict=True))

    def spread(count: int) -> np.ndarray:
        return np.linspace(0, total - 1, min(total, count)).round().astype(int)

    def labelled(positions: np.ndarray) -> np.ndarray:
        return np.array(dask.compute(*((labels.isel(at(i)) >= 0).sum().data for i in positions)))

    chosen = spread(_MOST_SLICES)
    if total > _MOST_SLICES and ("z" in dims or not labelled(chosen).all()):
        counts = labelled(looks := spread(_MOST_LOOKS))
        # A body's outermost slices hold little, so the slices divide its cells evenly.
        if counts.any():
            middles = (np.arange(_MOST_SLICES) + 0.5) / _MOST_SLICES * counts.sum()
            chosen = np.unique(looks[np.searchsorted(counts.cumsum(), middles)])
    return [at(position) for position in chosen], total


def _is_position(coordinate: xr.DataArray) -> bool:
    """Whether a coordinate says where a slice is, unlike one that only carries a CRS."""
    return not coordinate.ndim and not is_mapping(coordinate)


def _text(coordinate: xr.DataArray) -> list[str]:
    values = coordinate.to_numpy().ravel()
    if values.dtype.kind == "M":
        return list(np.datetime_as_string(values, "auto"))
    return [f"{value:.6g}" if values.dtype.kind == "f" else str(value) for value in values]


class _Side:
    """One side of a map: which cells are read, and where they are drawn."""

    def __init__(self, layer: xr.DataArray, dim: Hashable) -> None:
        self.name, self.step = str(dim).lower(), math.ceil(layer.sizes[dim] / _MOST_CELLS)
        self.stride = slice(None, None, self.step)
        coordinate = layer[dim][self.stride]  # a count, if the dimension has no coordinate
        units = coordinate.attrs.get("units")
        self.title = plain(dim) + (f" ({plain(units)})" if units else "")
        places, self.names = coordinate.to_numpy(), None
        is_number = places.dtype.kind in "iuf" and np.isfinite(places).all()
        if not is_number or len(np.unique(places)) < len(places):
            places, self.names = np.arange(len(places)), _text(coordinate)
        elif self.name in _LONGITUDES:  # a region may cross the date line
            places = np.unwrap(places, period=360)
        # An image counts its rows from the top, at their corners or their middles.
        offsets = set(places - np.arange(len(places)) * (1 if self.names else self.step))
        self.counts_cells = offsets in ({0}, {0.5}) and self.name not in _LATITUDES and not units
        self.order = np.argsort(places)
        places = places[self.order].astype(float)
        gaps = np.diff(places) if len(places) > 1 else np.ones(1)
        self.edges = np.r_[
            places - np.r_[gaps[0], gaps][: len(places)] / 2, places[-1] + gaps[-1] / 2
        ]
        self.length = float(self.edges[-1] - self.edges[0])


def _aspect(y: _Side, x: _Side) -> float | None:
    """How much longer a unit up is than one across; None if they are not alike."""
    if y.name in _LATITUDES and x.name in _LONGITUDES:
        aspect = 1 / max(math.cos(math.radians(y.edges[[0, -1]].mean())), 0.1)
    elif (y.name in _UPWARD and x.name in _ACROSS) or (y.counts_cells and x.counts_cells):
        aspect = 1.0
    else:
        return None
    is_sliver = not 0.05 < aspect * y.length / x.length < 20
    return None if is_sliver or y.names or x.names else aspect
