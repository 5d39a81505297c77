"""A result as plots and reports see it: the model, its summary and its lazy layers."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dfuzzy.estimator.base import Model
from dfuzzy.estimator.loading import load, open_result, read_summary
from dfuzzy.estimator.representatives import coordinates_at
from dfuzzy.fitting.fitted import Fitted
from dfuzzy.fitting.summary import largest
from dfuzzy.io.dataframes.lists import column_of
from dfuzzy.io.dataframes.tabular import carried_at
from dfuzzy.io.read.inputs import is_tabular

_MOST_MEANINGFUL = (
    63  # places in a list; embeddings have at least 64, and hours or bands mostly fewer
)


@dataclass(frozen=True, eq=False)
class Outcome:
    """A fitted model, with what is known of the rows that it was applied to."""

    model: Any
    summary: Mapping[str, Any] | None = None  # as `read_summary` gives it
    layers: xr.Dataset | None = None
    scenes: Mapping[str, xr.Dataset] = field(default_factory=dict)  # the layers of each
    data: Any = None  # the input, which names the rows if no layers do
    fitted: Fitted = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "fitted", self.model.fitted)

    @classmethod
    def of(cls, source: "Source", storage_options: Mapping[str, Any] | None = None) -> "Outcome":
        """The outcome of a stored result, or of a model alone. No layer is read."""
        if isinstance(source, Outcome):
            return source
        if isinstance(source, Model):
            return cls(source)
        if not isinstance(source, str | os.PathLike):
            raise TypeError(f"give a result's path or a fitted model, not {type(source).__name__}")
        model = load(source, storage_options=storage_options)
        return cls(
            model, read_summary(source, storage_options), open_result(source, storage_options)
        )

    @property
    def n_clusters(self) -> int:
        """How many clusters there are."""
        return self.fitted.n_clusters

    @property
    def is_crisp(self) -> bool:
        """Whether every row belongs wholly to one cluster."""
        return self.fitted.rule.membership.is_crisp

    @property
    def is_grid(self) -> bool:
        """Whether there are layers to map."""
        return self.layers is not None and self.layers["label"].ndim > 1

    @property
    def sizes(self) -> np.ndarray:
        """The number of rows with each label."""
        return np.asarray(self.summary["sizes"] if self.summary else self.fitted.sizes)

    @property
    def n_noise(self) -> int:
        """The number of rows in the noise cluster."""
        return int(self.summary["noise"][0] if self.summary else self.fitted.n_noise)

    @property
    def shares(self) -> np.ndarray:
        """Each cluster's share of the labelled rows."""
        return np.asarray(self.sizes / max(self.sizes.sum(), 1))

    @property
    def fuzzy_shares(self) -> np.ndarray | None:
        """Each cluster's share of the weighted memberships, if that says more than `shares`."""
        if not self.summary:
            return None
        sizes = self.summary["fuzzy_sizes"]
        return None if np.array_equal(sizes, self.sizes) else sizes / (sizes.sum() or 1)

    @property
    def deviations(self) -> np.ndarray:
        """The standard deviations of each cluster's rows, in the data's units; NaN if unknown."""
        deviations = np.full((self.n_clusters, self.fitted.schema.n_features), np.nan)
        if not self.summary:
            return deviations
        mass, n_features = self.summary["moment_mass"], self.fitted.schema.n_features
        mass = np.where(mass > 0, mass, np.nan)
        variance = self.summary["second_moment"] / mass - (self.summary["moment"] / mass) ** 2
        known = self.summary.get("detailed", np.arange(self.n_clusters))
        deviations[known] = np.sqrt(np.maximum(variance[: len(known), :n_features], 0))
        return np.asarray(deviations * self.fitted.scaling.divisor)

    def largest(self, count: int) -> np.ndarray:
        """The numbers of the largest clusters, in ascending order."""
        return largest(self.sizes, count)

    @property
    def has_vectors(self) -> bool:
        """Whether the features are many places in lists, which mean nothing one by one."""
        names, columns = self.fitted.schema.labels, list(self.fitted.schema.variables or ())
        return len(names) > _MOST_MEANINGFUL and {*columns} == {*map(column_of, names)} - {*names}

    def representatives(self) -> pd.DataFrame | None:
        """The `cluster` and the identifiers of the largest clusters' most central rows."""
        if not self.summary or "representatives" not in self.summary:
            return None
        stored, named = self.summary["representatives"], dict[str, Any]()
        positions = stored["position"]
        if self.layers is not None:
            labels = self.layers["label"]
            named = coordinates_at(labels.coords.variables, labels.sizes, positions)
        elif self.data is not None and is_tabular(self.data):
            named = {"row": positions, **carried_at(self.data, self.summary["carried"], positions)}
        return pd.DataFrame({"cluster": stored["cluster"], **(named or {"row": positions})})


Source = Outcome | Model | str | os.PathLike[str]
