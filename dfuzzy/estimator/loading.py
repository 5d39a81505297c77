"""Opening stored models and results, of any format so far. No stored code is run."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

import dfuzzy
from dfuzzy.estimator import checks
from dfuzzy.estimator.base import Model
from dfuzzy.estimator.results import SUMMARY_ATTRIBUTE
from dfuzzy.estimator.saving import FORMAT_VERSION, MODEL_ATTRIBUTE, center_variables, from_plain
from dfuzzy.fitting.fitted import Diagnostic, Fitted
from dfuzzy.fitting.scaling import Scaling, Treatment
from dfuzzy.io.table import Schema

if TYPE_CHECKING:
    import xarray

Options = Mapping[str, Any] | None


def load(path: str | os.PathLike[str], *, storage_options: Options = None) -> Model:
    """Open a saved model, or the model in a result. No stored code is run."""
    from dfuzzy.io.write.outputs import read_attributes

    attributes = read_attributes(path, storage_options)
    if MODEL_ATTRIBUTE not in attributes:
        raise ValueError(f"{path} holds no dfuzzy model; give a saved model or a result")
    return _model_from(attributes[MODEL_ATTRIBUTE])


def read_summary(path: str | os.PathLike[str], storage_options: Options = None) -> dict[str, Any]:
    """A result's `Summary` sums, with `skipped`, `carried` and, for a table, `projection`."""
    stored = from_plain(_result_attributes(path, storage_options)[SUMMARY_ATTRIBUTE])
    return {"noise": np.zeros(1, np.int64), **stored}  # which format 1 lacks


def open_result(path: str | os.PathLike[str], storage_options: Options = None) -> "xarray.Dataset":
    """A zarr, Parquet, GeoTIFF or NetCDF result as a lazy Dataset, in the input's shape."""
    from dfuzzy.io.write.outputs import open_layers

    attributes = _result_attributes(path, storage_options)
    result: xarray.Dataset = open_layers(path, storage_options)
    if "centers" not in result:
        result = result.assign(center_variables(_model_from(attributes[MODEL_ATTRIBUTE]).fitted))
    return result.assign_attrs({x: attributes[x] for x in (MODEL_ATTRIBUTE, SUMMARY_ATTRIBUTE)})


def _result_attributes(path: Any, storage_options: Options) -> dict[str, Any]:
    from dfuzzy.io.write.outputs import read_attributes

    attributes = read_attributes(path, storage_options)
    if SUMMARY_ATTRIBUTE not in attributes:
        raise ValueError(f"{path} is no result; make one with `dfuzzy fit` or `dfuzzy predict`")
    return attributes


def _model_from(text: str) -> Model:
    try:
        stored = from_plain(text)
        name, version = stored["model"], stored["format"]
        if version <= FORMAT_VERSION and name in dfuzzy.ALGORITHMS.values():
            return _restored(_from_format_1(stored) if version == 1 else stored)
        later = stored["written_by"]
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(
            f"the stored model is damaged ({cause}); restore it from a copy, or fit it again"
        ) from error
    raise ValueError(
        f"this {name} has format {version}, which dfuzzy {dfuzzy.__version__} cannot read; "
        f"upgrade to {later} or later"
    )


def _restored(stored: Mapping[str, Any]) -> Model:
    model: Model = getattr(dfuzzy, stored["model"])(**stored["parameters"])
    model.check_parameters()
    found = stored["fitted"]
    fitted = Fitted(
        schema=Schema(**stored["features"]),
        treatment=Treatment.of(model),
        scaling=Scaling(**{name: np.asarray(x, float) for name, x in stored["scaling"].items()}),
        rule=model.restore(found).with_noise_at(found["noise_"]),
        centers=np.asarray(found["cluster_centers_"], float),
        shapes=np.asarray(stored["shapes"], float),
        history=found["history_"],
        converged=found["converged_"],
        objective=found["objective_"],
        sizes=found["cluster_sizes_"],
        n_noise=found["n_noise_"],
        n_samples=found["n_samples_"],
        n_skipped=found["n_skipped_"],
        n_passes=found["n_passes_"],
        diagnostics=tuple(Diagnostic(*item) for item in found["diagnostics_"].items()),
        fitted_with=found.get("fitted_with_"),
    )
    _validate(fitted, found)
    return model.adopt(fitted)


def _validate(fitted: Fitted, stored: Mapping[str, Any]) -> None:
    """Kernels check no bounds, so every array must have the shape that the others imply."""
    count, width, rule = fitted.n_clusters, fitted.schema.n_features, fitted.rule
    arrays = {
        "cluster_centers_": (fitted.centers, (count, width)),
        "cluster_sizes_": (fitted.sizes, (count,)),
        "shapes": (fitted.shapes, (count, rule.state_width(width) - width)),
        "shift": (fitted.scaling.shift, (width,)),
    }
    for name, (array, shape) in arrays.items():
        if np.shape(array) != shape or not (count and width):
            raise ValueError(f"{name} has the shape {np.shape(array)}, and not {shape}")
    if len(fitted.schema.labels) != width:
        raise ValueError(f"it names {len(fitted.schema.labels)} features, and not {width}")
    checks.positive("divisor", fitted.scaling.divisor, (width,))
    checks.above("noise_", rule.noise, 0, or_be=[None])
    if "m_" in stored:
        checks.above("m_", rule.membership.m, 1)
    rule.check(count, width)
    numbers = rule.attributes(fitted.state, fitted.scaling) | {"a centre": fitted.state}
    for name, value in numbers.items():
        if not np.isfinite(value).all() or np.shape(value) != np.shape(stored.get(name, value)):
            raise ValueError(f"{name} is not finite, or has another shape than the rest")


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had no noise cluster, and kept neither shapes nor what only the fit needed."""
    found, name = stored["fitted"], stored["model"]
    count, width = np.shape(found["cluster_centers_"])
    shapes, parameters = np.empty((count, 0)), stored["parameters"]
    added: dict[str, Any] = {"noise_": None, "n_noise_": 0, "diagnostics_": {}}
    if name == "PossibilisticFuzzyCMeans":
        parameters = parameters | {"noise": None}
    elif name in ("MinkowskiCMeans", "ConditionalCMeans"):
        added["smoothing_"] = np.zeros(2)
    elif name == "GustafsonKessel":
        added["ridge_"] = np.zeros(width)
        shapes = np.linalg.cholesky(found["covariances_"])[:, *np.tril_indices(width)]
    elif name == "InclusionCMeans":
        shapes = found["cluster_spreads_"] / stored["scaling"]["divisor"]
    return stored | {"parameters": parameters, "fitted": added | found, "shapes": shapes}
