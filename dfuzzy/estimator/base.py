"""What every model shares: reading input, predicting, and scikit-learn's conventions."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from dfuzzy.estimator import checks
from dfuzzy.estimator.fitting import fit_together
from dfuzzy.estimator.ordering import matching_order
from dfuzzy.estimator.predictions import predicted
from dfuzzy.estimator.results import write_file, write_result
from dfuzzy.estimator.saving import save_model
from dfuzzy.fitting.layers import Predictor
from dfuzzy.fitting.problem import Problem
from dfuzzy.fitting.rule import Assessment, Rule
from dfuzzy.fitting.scaling import SCALINGS, Scaling, working_dtype
from dfuzzy.fitting.solver import Solution
from dfuzzy.io.read.inputs import read_table
from dfuzzy.io.request import Request
from dfuzzy.io.table import Schema, Table
from dfuzzy.kernels.sweep import WEIGHT, Preparation
from dfuzzy.runtime.jobs import Procedure
from dfuzzy.runtime.memory import Plan, current_machines, plan_memory
from dfuzzy.runtime.passes import single_pass


def _has_memberships(model: "Model") -> bool:
    return "membership" in model.layers


@dataclass(kw_only=True, repr=False, eq=False)
class Model(ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, BaseEstimator, ABC):
    """A clustering model. Its fields are its parameters; docs/reference.md describes them."""

    max_iter: int = 300
    tol: float = 1e-4
    features: Any = None
    feature_dims: Any = None
    scale: str | None = None
    missing: str = "skip"
    nodata: float | None = None
    checkpoint: str | os.PathLike[str] | None = None
    random_state: Any = None
    verbose: bool = False

    layers: ClassVar[tuple[str, ...]] = ("label", "membership")  # what a result holds
    aligned_inputs: ClassVar[tuple[str, ...]] = ()  # keywords of every call that takes X
    _per_cluster: ClassVar[tuple[str, ...]] = ("cluster_centers_", "cluster_sizes_")

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **aligned: Any) -> Self:
        """Cluster an array, a Dataset, a DataFrame, a path or a URL. `y` is ignored."""
        fit_together([self], X, sample_weight, aligned)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, **aligned: Any
    ) -> Any:
        """Fit, and return the distances to the centres."""
        return self.fit(X, y, sample_weight, **aligned).transform(X, **aligned)

    def predict(self, X: Any, **aligned: Any) -> Any:
        """Each row's cluster, or -1 for a skipped row."""
        return self._predict("label", X, aligned)

    @available_if(_has_memberships)
    def predict_proba(self, X: Any, **aligned: Any) -> Any:
        """Each row's membership in each cluster, or NaN for a skipped row."""
        return self._predict("membership", X, aligned)

    def transform(self, X: Any, **aligned: Any) -> Any:
        """Each row's distance to each centre, in scaled units."""
        return self._predict("distance", X, aligned)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, **aligned: Any) -> float:
        """Minus the objective on X, so that higher is better."""
        table = self._read_fitted(X, aligned, sample_weight)
        rule, state = self._rule_for(table), self._state()
        (sums,) = single_pass(table, self._preparation(table), [Assessment(rule, state)])
        return -float(sums["objective"].sum())

    def plan(self, X: Any, sample_weight: Any = None, **aligned: Any) -> Plan:
        """How `fit` would hold X in memory. Print it."""
        self._check_parameters()
        return plan_memory(self._read(X, aligned, sample_weight), current_machines())

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        """Store the model as a small zarr group, which `dfuzzy.load` opens."""
        self._check_fitted()
        save_model(self, path, overwrite, storage_options)

    def to_zarr(
        self,
        X: Any,
        path: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        memberships: str | None = "float32",
        uncertainty: bool = False,
        storage_options: Mapping[str, Any] | None = None,
        sample_weight: Any = None,
        **aligned: Any,
    ) -> None:
        """Write labels, memberships and the model to a zarr group, reading X once.

        `memberships` is "float32", "float64", "uint8" (packed) or None (left out).
        `sample_weight` weighs the sizes and indices that a report shows.
        """
        self._check_fitted()
        write_result(
            self,
            X,
            path,
            overwrite,
            memberships,
            uncertainty,
            storage_options,
            sample_weight,
            aligned,
        )

    def to_file(self, X: Any, path: str | os.PathLike[str], **options: Any) -> None:
        """As `to_zarr`, in the format of the path's ending: zarr, Parquet, CSV, GeoTIFF, NetCDF."""
        write_file(self, X, path, **options)

    def align_to(self, reference: "Model") -> Self:
        """Renumber the clusters to match those of another fitted model, in place."""
        self._check_fitted()
        reference._check_fitted()
        order = matching_order(self, reference)
        self._reorder(order)
        if hasattr(self, "labels_"):
            self.labels_: Any = _renumbered(self.labels_, np.append(np.argsort(order), -1))
        return self

    # What an algorithm provides.

    @abstractmethod
    def _solve(self, problem: Problem) -> Procedure[Solution]:
        """Fit, by yielding the jobs of each pass."""

    @abstractmethod
    def _rule(self) -> Rule:
        """The fitted model's mathematics, from its public attributes."""

    def _adopt(self, solution: Solution, problem: Problem) -> None:
        """Set the fitted attributes that `_rule` and `_state` read."""
        centers = solution.state[:, : len(self._scaling.shift)]
        self.cluster_centers_ = self._scaling.to_data(centers)

    def _state(self) -> np.ndarray:
        """The fitted state, from the public attributes."""
        return self._scaling.to_scaled(self.cluster_centers_)

    def _doubts(self, problem: Problem) -> list[str]:
        """Warnings about the finished fit, each with its cause and a remedy."""
        if self.converged_ or not self.tol:
            return []
        return [
            f"the fit did not converge in max_iter={self.max_iter} iterations; raise max_iter or "
            "tol, or ask for fewer clusters if the data has little structure"
        ]

    def _check_parameters(self) -> None:
        checks.count("max_iter", self.max_iter)
        checks.at_least("tol", self.tol, 0)
        checks.one_of("scale", self.scale, SCALINGS)
        checks.one_of("missing", self.missing, ("skip", "partial"))
        if self.missing == "partial" and not self._takes_gaps():
            raise ValueError(
                f'{type(self).__name__} has no distance for rows with gaps; use missing="skip", '
                "or FuzzyCMeans"
            )
        checks.require("nodata", self.nodata, isinstance(self.nodata, Real | None), "a number")

    def _takes_gaps(self) -> bool:
        """Whether the model's cost has a partial form, for rows with gaps."""
        return True

    def _expected_clusters(self) -> int:
        """About how many clusters the samples must have room for."""
        return 1

    def _keeps_order(self) -> bool:
        """Whether the clusters stay in the order that the user gave."""
        return False

    def _sorts_result(self) -> bool:
        """Whether the fitted clusters are put in the standard order."""
        return not self._keeps_order()

    def _start_columns(self, table: Table) -> Mapping[str, Any]:
        """Per-row inputs that only the start of a fit needs."""
        return {}

    # Plumbing between the data layer and the engine.

    def _set_features(self, schema: Schema, scaling: Scaling) -> None:
        """Start afresh on these features, forgetting any earlier fit."""
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        self._schema, self._scaling = schema, scaling
        self.n_features_in_ = schema.n_features
        if schema.names:
            self.feature_names_in_ = np.array(schema.names, object)

    def _read(
        self, X: Any, aligned: Mapping[str, Any], sample_weight: Any = None, **wishes: Any
    ) -> Table:
        return read_table(X, self._request(aligned, sample_weight, **wishes))

    def _request(
        self, aligned: Mapping[str, Any], sample_weight: Any, result_bytes: int = 0, **wishes: Any
    ) -> Request:
        if unknown := [name for name in aligned if name.split("[")[0] not in self.aligned_inputs]:
            raise TypeError(f"{type(self).__name__} takes no argument {unknown[0]!r}")
        given = {WEIGHT: sample_weight, **aligned}
        request = Request(
            lambda: current_machines().sizing(result_bytes),
            self.features,
            self.feature_dims,
            self.nodata,
            {name: column for name, column in given.items() if column is not None},
        )
        return replace(request, **wishes)

    def _read_fitted(
        self, X: Any, aligned: Mapping[str, Any], sample_weight: Any = None, **wishes: Any
    ) -> Table:
        self._check_fitted()
        table = self._read(X, aligned, sample_weight, expected=self._schema, **wishes)
        if table.schema.n_features != self.n_features_in_:
            raise ValueError(
                f"X has {table.schema.n_features} features, but {type(self).__name__} is "
                f"expecting {self.n_features_in_} features as input"
            )
        return table

    def _rule_for(self, table: Table) -> Rule:
        rule = self._rule()
        return replace(rule, context="context") if "context" in table.columns else rule

    def _raw_preparation(self, table: Table) -> Preparation:
        """The rows in the data's own units."""
        zeros = np.zeros(table.width)
        how = {"by_row": self.scale == "row", "partial": self.missing == "partial"}
        return Preparation(np.dtype(np.float64), zeros, zeros + 1, table.nodata, **how)

    def _preparation(self, table: Table, *magnitudes: float) -> Preparation:
        """The rows in the model's units, in a precision that suits numbers of these sizes."""
        scaling = self._scaling.widened(table.width)
        magnitudes = magnitudes or (np.abs(self._state()[:, : table.width]).max(),)
        return replace(
            self._raw_preparation(table),
            dtype=working_dtype(table.values.dtype, scaling, *magnitudes),
            shift=scaling.shift,
            factor=1 / scaling.divisor,
        )

    def _predictor(self, table: Table, names: Sequence[str]) -> Predictor:
        return Predictor(self._rule_for(table), self._state(), self._preparation(table), names)

    def _predict(self, name: str, X: Any, aligned: Mapping[str, Any]) -> Any:
        self._check_fitted()
        result_bytes = 8 * (1 if name == "label" else self._n_features_out)
        table = self._read_fitted(X, aligned, result_bytes=result_bytes, needs_lengths=False)
        return predicted(self._predictor(table, [name]), table, name)

    def _reorder(self, order: np.ndarray) -> None:
        for name in self._per_cluster:
            if hasattr(self, name):
                setattr(self, name, getattr(self, name)[order])

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "objective_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if getattr(state.get("labels_"), "__dask_graph__", lambda: None)() is not None:
            del state["labels_"]  # it would drag the input's graph along
        return state


def _renumbered(labels: Any, numbers: np.ndarray) -> Any:
    """Labels of any kind, looked up in `numbers`, whose last entry serves -1."""
    numbers = numbers.astype(np.int32)
    if isinstance(labels, np.ndarray):
        return numbers[labels]
    if hasattr(labels, "dims"):
        return labels.copy(data=_renumbered(labels.data, numbers))
    if hasattr(labels, "map_blocks"):
        return labels.map_blocks(numbers.take, dtype=np.int32)
    if not hasattr(labels, "astype"):  # Polars or Arrow
        import narwhals.stable.v2 as nw

        column = nw.from_native(labels, series_only=True)
        renumbered = numbers[column.to_numpy()]
        return nw.new_series("label", renumbered, backend=column.implementation).to_native()
    return labels.replace(dict(enumerate(numbers[:-1]))).astype(np.int32)
