"""A fitted model as JSON text, and back. docs/formats.md describes it."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

import dfuzzy
from dfuzzy.fitting.scaling import Scaling
from dfuzzy.io.frames import CLUSTER
from dfuzzy.io.storage.store import ResultGroup
from dfuzzy.io.table import Schema

if TYPE_CHECKING:
    from dfuzzy.estimator.base import Model

FORMAT_VERSION = 1
MODEL_ATTRIBUTE = "dfuzzy_model"
_NOT_STORED = ("labels_", "feature_names_in_", "n_features_in_")


def to_plain(value: Any) -> Any:
    """A value in JSON's types; `from_plain` restores its arrays."""
    if isinstance(value, Mapping):
        return {name: to_plain(item) for name, item in value.items()}
    if isinstance(value, np.generic):
        return to_plain(value.item())
    if isinstance(value, list | tuple | range):
        return [to_plain(item) for item in value]
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.kind not in "biuf":
            return [str(item) for item in array]
        return {"array": array.tolist(), "dtype": array.dtype.name}
    return value if isinstance(value, str | int | float | None) else str(value)


def from_plain(text: str) -> Any:
    """Parse JSON that `to_plain` prepared."""

    def restore(item: dict[str, Any]) -> Any:
        return np.array(item["array"], item["dtype"]) if item.keys() == {"array", "dtype"} else item

    return json.loads(text, object_hook=restore)


def stored_parameters(model: "Model") -> dict[str, Any]:
    """A model's parameters, less those that belong to one machine, moment or input."""
    parameters = model.get_params(deep=False)
    del parameters["checkpoint"]
    if not isinstance(model.random_state, int | np.integer):
        parameters["random_state"] = None
    start_shape = np.shape(parameters.get("init"))
    if start_shape[:1] not in ((), (parameters.get("n_clusters"),)):  # a membership matrix
        del parameters["init"]
    return dict(to_plain(parameters))


def model_text(model: "Model") -> str:
    """Everything that `load` needs."""
    known = {getattr(dfuzzy, name): name for name in dfuzzy.ALGORITHMS.values()}
    kind = next(known[base] for base in type(model).__mro__ if base in known)
    fitted = {
        name: value
        for name, value in vars(model).items()
        if name.endswith("_") and not name.startswith("_") and name not in _NOT_STORED
    }
    description = {
        "format": FORMAT_VERSION,
        "written_by": dfuzzy.__version__,
        "model": kind,
        "parameters": stored_parameters(model),
        "features": asdict(model._schema),
        "scaling": asdict(model._scaling),
        "fitted": fitted,
    }
    return json.dumps(to_plain(description))


def model_from_text(text: str) -> "Model":
    """The model that `model_text` described."""
    stored = from_plain(text)
    if stored["format"] > FORMAT_VERSION or stored["model"] not in dfuzzy.ALGORITHMS.values():
        raise ValueError(
            f"this {stored['model']} has format {stored['format']}, which dfuzzy "
            f"{dfuzzy.__version__} cannot read; upgrade to {stored['written_by']} or later"
        )
    model: Model = getattr(dfuzzy, stored["model"])(**stored["parameters"])
    model._set_features(Schema(**stored["features"]), Scaling(**stored["scaling"]))
    for name, value in stored["fitted"].items():
        setattr(model, name, value)
    return model


def center_variables(model: "Model") -> dict[str, Any]:
    """The centres, as variables for people and programs that do not load the model."""
    centers = model.cluster_centers_
    return {
        "centers": ((CLUSTER, "feature"), centers),
        CLUSTER: np.arange(len(centers)),
        "feature": np.array(model._schema.names or range(model.n_features_in_)),
    }


def save_model(
    model: "Model",
    path: str | os.PathLike[str],
    overwrite: bool,
    storage_options: Mapping[str, Any] | None,
) -> None:
    """Write a zarr group with the model alone."""
    from dfuzzy.io.write.destination import Destination

    destination = Destination(path, overwrite, storage_options)
    with destination.staged() as url:
        group = ResultGroup(url, destination.storage_options)
        group.add_variables(center_variables(model), {})
        group.seal({MODEL_ATTRIBUTE: model_text(model)})


def load(
    path: str | os.PathLike[str], *, storage_options: Mapping[str, Any] | None = None
) -> "Model":
    """Open a saved model, or the model in a result. No stored code is run."""
    from dfuzzy.io.write.outputs import read_attributes

    attributes = read_attributes(path, storage_options)
    if MODEL_ATTRIBUTE not in attributes:
        raise ValueError(f"{path} holds no dfuzzy model; give a saved model or a result")
    return model_from_text(attributes[MODEL_ATTRIBUTE])
