"""What every model shares: reading input, predicting, and scikit-learn's conventions."""

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.metaestimators import available_if

from dfuzzy.estimator import checks, saving
from dfuzzy.estimator.predictions import predicted, predicted_together
from dfuzzy.estimator.results import Options, Result, check_output, write_file, write_result
from dfuzzy.fitting import pipeline
from dfuzzy.fitting.diagnostics import IN_THE_DATA, DataWarning
from dfuzzy.fitting.fitted import Diagnostic, Fitted
from dfuzzy.fitting.ordering import matching_order
from dfuzzy.fitting.rows import Output, Task
from dfuzzy.fitting.rule import Assessment, Rule
from dfuzzy.fitting.samples import Overview
from dfuzzy.fitting.scaling import SCALINGS, Treatment
from dfuzzy.fitting.solver import Solution
from dfuzzy.io.masking import MASK
from dfuzzy.io.ranks import TOP_LAYERS
from dfuzzy.io.read.inputs import opened, read_table
from dfuzzy.io.request import Derived, Request
from dfuzzy.io.scenes import Scenes
from dfuzzy.io.table import Table
from dfuzzy.kernels.sweep import WEIGHT
from dfuzzy.runtime.jobs import Procedure
from dfuzzy.runtime.memory import Plan, current_machines, plan_memory
from dfuzzy.runtime.passes import Passes, single_pass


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
    aligned_inputs: ClassVar[tuple[str, ...]] = ()  # keywords beside `mask` of calls that take X

    @property
    def fitted(self) -> Fitted:
        """The record of the fit, of which the fitted attributes are copies."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")
        centers = np.array(self.cluster_centers_, np.float64)
        if np.array_equal(centers, self._fitted.centers):
            return self._fitted
        # Centres that a user has edited take effect, as in scikit-learn.
        shape = self._fitted.centers.shape
        checks.require("the centres' shape", centers.shape, centers.shape == shape, str(shape))
        return replace(self._fitted, centers=centers)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **aligned: Any) -> Self:
        """Cluster an array, a Dataset, a DataFrame, a path or a URL. `y` is ignored."""
        fit_together([self], X, sample_weight, aligned)
        return self

    def fit_to_file(self, X: Any, path: str | os.PathLike[str], **options: Any) -> Self:
        """`fit` and `to_file` in one, with the latter's options. The fit's last pass writes."""
        fit_and_write(self, X, path, **options)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, **aligned: Any
    ) -> Any:
        """Fit, and return the distances to the centres."""
        return self.fit(X, y, sample_weight, **aligned).transform(X, **aligned)

    def predict(self, X: Any, **aligned: Any) -> Any:
        """Each row's cluster, or -1 for a skipped row."""
        return self.predict_layer("label", X, aligned)

    @available_if(_has_memberships)
    def predict_proba(self, X: Any, **aligned: Any) -> Any:
        """Each row's membership in each cluster, or NaN for a skipped row."""
        return self.predict_layer("membership", X, aligned)

    def predict_top(self, X: Any, n: int = 3, **aligned: Any) -> tuple[Any, Any]:
        """Each row's n best clusters, the best first, and its memberships in them."""
        checks.count("n", n)
        table = self.read_fitted(X, aligned, result_bytes=16 * n, needs_lengths=False)
        predictor = self.fitted.predictor(table, TOP_LAYERS).of_top(n, self.layers[1])
        labels, memberships = predicted_together(predictor, table)
        return labels, memberships

    def transform(self, X: Any, **aligned: Any) -> Any:
        """Each row's distance to each centre, in scaled units."""
        return self.predict_layer("distance", X, aligned)

    def representatives(self, X: Any, n: int = 5, **aligned: Any) -> Any:
        """The n rows of each cluster that are nearest its centre, from one pass.

        A pandas DataFrame of `cluster`, `rank`, `distance`, and the rows' places and identifiers.
        """
        from dfuzzy.estimator.representatives import representatives

        checks.count("n", n)
        table = self.read_fitted(X, aligned)
        return representatives(self.fitted.predictor(table), table, n)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, **aligned: Any) -> float:
        """Minus the objective on X, so that higher is better."""
        return -self.assess(X, sample_weight, aligned)[0]

    def plan(self, X: Any, sample_weight: Any = None, **aligned: Any) -> Plan:
        """How `fit` would hold X in memory. Print it."""
        task = task_for([self], X, sample_weight, aligned)
        return plan_memory(task.table, current_machines(), needs=task.needs)

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        """Store the model as a small zarr group, which `dfuzzy.load` opens."""
        saving.save_model(self, path, overwrite, storage_options)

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

        `memberships` is "float32", "float64", "uint8" (packed), "top3" (only each row's best, in
        any number) or None (left out).
        `sample_weight` weighs the sizes and indices that a report shows.
        """
        options = Options(overwrite, memberships, uncertainty, storage_options, sample_weight)
        write_result(self, X, path, options, aligned, "zarr")

    def to_file(self, X: Any, path: str | os.PathLike[str], **options: Any) -> None:
        """As `to_zarr`, in the format of the path's ending: zarr, Parquet, CSV, GeoTIFF, NetCDF."""
        write_file(self, X, path, **options)

    def align_to(self, reference: "Model") -> Self:
        """Renumber the clusters to match those of another fitted model, in place."""
        order, labels = matching_order(self.fitted, reference.fitted), vars(self).get("labels_")
        if labels is not None:
            labels = _renumbered(labels, np.append(np.argsort(order), -1))
        return self.adopt(self.fitted.reordered(order), labels)

    # What an algorithm provides; docs/architecture.md has an example.

    @abstractmethod
    def solve(self, overview: Overview) -> Procedure[Solution]:
        """Find the clusters, by yielding the jobs of each pass."""

    @abstractmethod
    def diagnose(self, overview: Overview, fitted: Fitted) -> list[Diagnostic]:
        """Why the fit may be of no use."""

    @abstractmethod
    def restore(self, attributes: Mapping[str, Any]) -> Rule:
        """The rule of a stored model, from its parameters and its fitted attributes."""

    @abstractmethod
    def state_shape(self, n_features: int) -> tuple[int, int]:
        """About how many clusters there will be, and the numbers that describe each."""

    def check_parameters(self) -> None:
        """Refuse parameters that break a rule."""
        checks.count("max_iter", self.max_iter)
        checks.at_least("tol", self.tol, 0)
        checks.one_of("scale", self.scale, SCALINGS)
        checks.one_of("missing", self.missing, ("skip", "partial"))
        checks.require("nodata", self.nodata, isinstance(self.nodata, Real | None), "a number")

    def read(
        self, X: Any, aligned: Mapping[str, Any], sample_weight: Any = None, **wishes: Any
    ) -> Table:
        """X as a table."""
        return read_table(X, self.request(aligned, sample_weight, **wishes))

    def with_start(self, table: Table) -> Table:
        """The table with any columns that only the start of a fit needs."""
        return table

    # What the layers above use.

    def request(
        self, aligned: Mapping[str, Any], sample_weight: Any, result_bytes: int = 0, **wishes: Any
    ) -> Request:
        """How this model's parameters ask for X to be read."""
        known = MASK, *self.aligned_inputs
        if unknown := [name for name in aligned if name.split("[")[0] not in known]:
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

    def read_fitted(
        self, X: Any, aligned: Mapping[str, Any], sample_weight: Any = None, **wishes: Any
    ) -> Table:
        """X as a table of the fitted model's features."""
        schema = self.fitted.schema
        table = self.read(X, aligned, sample_weight, expected=schema, **wishes)
        if table.schema.n_features != schema.n_features:
            raise ValueError(
                f"X has {table.schema.n_features} features, but {type(self).__name__} is "
                f"expecting {schema.n_features} features as input"
            )
        return table

    def adopt(self, fitted: Fitted, labels: Any = None) -> Self:
        """Become the model of this record, forgetting any earlier fit."""
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        attributes: dict[str, Any] = fitted.attributes() | {
            "n_features_in_": fitted.schema.n_features
        }
        if fitted.schema.names:
            attributes["feature_names_in_"] = np.array(fitted.schema.names, object)
        self._fitted = fitted
        for name, value in attributes.items():
            setattr(self, name, value.copy() if isinstance(value, np.ndarray) else value)
        if labels is not None:
            self.labels_ = labels
        return self

    def assess(self, X: Any, sample_weight: Any, aligned: Mapping[str, Any]) -> tuple[float, float]:
        """The objective on X, and the weight of its rows."""
        table = self.read_fitted(X, aligned, sample_weight)
        how = self.fitted.predictor(table)
        (sums,) = single_pass(table, how.preparation, [Assessment(how.rule, how.state)])
        return float(sums["objective"].sum()) + how.rule.penalty(how.state), sums["weight"].item()

    def predict_layer(self, name: str, X: Any, aligned: Mapping[str, Any]) -> Any:
        """The per-row result called `name`, in the form of X."""
        result_bytes = 8 * (1 if name == "label" else self.fitted.n_clusters)
        table = self.read_fitted(X, aligned, result_bytes=result_bytes, needs_lengths=False)
        return predicted(self.fitted.predictor(table, [name]), table, name)

    @property
    def _n_features_out(self) -> int:
        return self.fitted.n_clusters

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        labels = state.get("labels_")  # those of scenes are a dict of lazy arrays
        if (
            isinstance(labels, dict)
            or getattr(labels, "__dask_graph__", lambda: None)() is not None
        ):
            del state["labels_"]  # it would drag the input's graph along
        return state


def task_for(
    models: Sequence[Model],
    X: Any,
    sample_weight: Any,
    aligned: Mapping[str, Any],
    contexts: Sequence[str] | None = None,
) -> Task:
    """The task of fitting models that read X as the first does, each in its own of `contexts`."""
    for model in models:
        model.check_parameters()
    lead = models[0]
    table = lead.with_start(lead.read(X, aligned, sample_weight))
    shared = "context" if "context" in table.columns else None
    return Task(
        table,
        Treatment.of(lead),
        [model.state_shape(table.schema.n_features) for model in models],
        contexts or [shared] * len(models),
        draw_seed(lead.random_state),
        lead.checkpoint,
        [saving.identity(model) for model in models if lead.checkpoint is not None],
        lead.verbose,
    )


def fit_together(
    models: Sequence[Model],
    X: Any,
    sample_weight: Any,
    aligned: Mapping[str, Any],
    contexts: Sequence[str] | None = None,
) -> None:
    """Fit models in shared passes, as `task_for` describes, and warn of their diagnostics."""
    _fit(models, task_for(models, X, sample_weight, aligned, contexts), aligned)


def fit_and_write(
    model: Model, X: Any, path: str | os.PathLike[str], **keywords: Any
) -> dict[str, Any]:
    """`Model.fit_to_file`, which returns the result's summary."""
    (options, aligned), X = Options.split(keywords), opened(X)
    if isinstance(X, Scenes):  # each has a result, and so a pass, of its own
        check_output(model, X, path, **keywords)
        return write_file(model.fit(X, None, options.sample_weight, **aligned), X, path, **keywords)
    with Result(model.layers, X, path, options) as result:
        task = task_for([model], X, options.sample_weight, aligned)
        result.check(task.table)
        _fit([model], task, aligned, result.write if task.table.is_lazy else None)
        if not task.table.is_lazy:  # another pass costs no read
            with Passes(task.table, model.verbose) as passes:
                passes.count = model.fitted.n_passes
                result.write(model.fitted, passes)
        return result.seal(model)


def _fit(
    models: Sequence[Model], task: Task, aligned: Mapping[str, Any], output: Output | None = None
) -> None:
    table, outcomes = task.table, pipeline.fit(task, models, output)
    given = {name.split("[")[0] for name, x in aligned.items() if x is not None} - {MASK}
    given |= {f"{name}_set" for name, x in aligned.items() if isinstance(x, Derived)}
    for model, context, (fitted, labels) in zip(models, task.contexts, outcomes, strict=True):
        if labels is None:
            rows = replace(table, columns={"context": table.columns[context]} if context else {})
            labels = predicted(fitted.predictor(rows, ["label"]), rows, "label")
        else:
            labels = table.frame.wrap(labels.reshape(table.sample_shape), "label")
        fitted = replace(fitted, fitted_with=sorted(given)) if model.aligned_inputs else fitted
        model.adopt(fitted, labels)
        for cause, message in fitted.diagnostics:
            kind = DataWarning if cause in IN_THE_DATA else ConvergenceWarning
            warnings.warn(message, kind, stacklevel=4)


def draw_seed(random_state: Any) -> int:
    """The one number that all of a fit's randomness comes from."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    is_seed = isinstance(random_state, Integral) and int(random_state) >= 0
    usable = is_seed or isinstance(random_state, np.random.Generator | None)
    checks.require("random_state", random_state, usable, "a whole number from 0, or a generator")
    return int(np.random.default_rng(random_state).integers(2**62))


def _renumbered(labels: Any, numbers: np.ndarray) -> Any:
    """Labels of any kind, looked up in `numbers`, whose last entry serves -1."""
    numbers = numbers.astype(np.int32)
    if isinstance(labels, np.ndarray):
        return numbers[labels]
    if isinstance(labels, dict):
        return {scene: _renumbered(each, numbers) for scene, each in labels.items()}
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
