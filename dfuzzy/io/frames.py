"""Like in, like out: giving per-row results the shape and labels of their input."""

import re
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dfuzzy.io import ranks

CLUSTER = ranks.CLUSTER
BAND_NUMBER = "band_number"  # a coordinate of rasters, beside the bands' names
_RESULT_NAME = re.compile(
    r"label|uncertainty|centers|cluster|feature|top_rank"
    r"|(membership|typicality|top_label|top_membership)(_[0-9]+)?"
)


def check_free(dims: Iterable[Hashable]) -> None:
    """Refuse sample dimensions that have one of a result's names."""
    for dim in map(str, dims):
        if _RESULT_NAME.fullmatch(dim):
            raise ValueError(f"results use the name {dim!r}; rename that dimension in the data")


def free_names(names: Iterable[str], dims: Iterable[Hashable]) -> list[str]:
    """Distinct names for an input's columns, with "input_" before any that a result uses."""
    taken, free = set(dims), []
    for name in names:
        while name in taken or not name or _RESULT_NAME.fullmatch(name):
            name = f"input_{name}"
        taken.add(name)
        free.append(name)
    return free


@dataclass(frozen=True)
class Frame:
    """The surroundings of an unlabelled array's rows.

    Results arrive as (*samples) or (clusters, *samples).
    """

    dims: tuple[Hashable, ...]  # of the samples
    cluster_axis: int  # where the features were
    attrs: Mapping[str, Any] = field(default_factory=dict)  # for each result, as a grid mapping

    @property
    def carried(self) -> list[str]:
        """The input's columns that are not clustered."""
        return []

    @property
    def seams(self) -> frozenset[int]:
        """The edges between runs of rows whose order may change when they are computed again.

        Such a run must be computed once, for both its results and its identifiers.
        """
        return frozenset()

    def wrap(self, result: Any, name: str) -> Any:
        """A result as the caller expects it."""
        if result.ndim == len(self.dims) or self.cluster_axis == 0:
            return result
        return result.T if result.ndim == 2 else np.moveaxis(result, 0, self.cluster_axis)

    def coordinates(self, table: Any) -> Mapping[Hashable, Any]:
        """What identifies the rows of `table` in a stored result."""
        return {}


@dataclass(frozen=True, kw_only=True)
class LabelledFrame(Frame):
    """The surroundings of xarray data."""

    coords: Mapping[Hashable, Any]

    def wrap(self, result: Any, name: str) -> Any:
        """A result as a DataArray."""
        import xarray as xr

        dims, clusters = list(self.dims), {}
        if result.ndim > len(dims):
            dims.insert(self.cluster_axis, ranks.line_dim(name))
            clusters[ranks.line_dim(name)] = np.arange(len(result))
        wrapped = xr.DataArray(super().wrap(result, name), clusters, dims, name, self.attrs)
        return wrapped.assign_coords(self.coords)

    def coordinates(self, table: Any) -> Mapping[Hashable, Any]:
        """The input's coordinates, less those along its features."""
        return self.coords
