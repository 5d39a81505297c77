"""A fitted model as JSON text. docs/formats.md describes it."""

import base64
import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Protocol

import numpy as np

import dfuzzy
from dfuzzy.fitting.fitted import Fitted
from dfuzzy.io.frames import CLUSTER
from dfuzzy.io.storage.store import ResultGroup

FORMAT_VERSION = 2
MODEL_ATTRIBUTE = "dfuzzy_model"
_MOST_WRITTEN_OUT = 2**14  # numbers in an array; as text, more are slow and twice as long


class Storable(Protocol):
    """What saving asks of a model."""

    @property
    def fitted(self) -> Fitted:
        """Its record."""

    def get_params(self, deep: bool) -> dict[str, Any]:
        """Its parameters."""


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
        if array.size > _MOST_WRITTEN_OUT:
            data = base64.b64encode(array.astype(array.dtype.newbyteorder("<")).tobytes())
            return {"base64": data.decode(), "dtype": array.dtype.name, "shape": list(array.shape)}
        return {"array": array.tolist(), "dtype": array.dtype.name}
    return value if isinstance(value, str | int | float | None) else str(value)


def from_plain(text: str) -> Any:
    """Parse JSON that `to_plain` prepared."""

    def restore(item: dict[str, Any]) -> Any:
        if item.keys() == {"base64", "dtype", "shape"}:
            stored = np.dtype(item["dtype"]).newbyteorder("<")
            array = np.frombuffer(base64.b64decode(item["base64"]), stored)
            return array.astype(item["dtype"]).reshape(item["shape"])
        return np.array(item["array"], item["dtype"]) if item.keys() == {"array", "dtype"} else item

    return json.loads(text, object_hook=restore)


def _stored_parameters(model: Storable) -> dict[str, Any]:
    """A model's parameters, less those that belong to one machine, moment or input."""
    parameters = model.get_params(deep=False)
    del parameters["checkpoint"]
    if not isinstance(parameters["random_state"], int | np.integer):
        parameters["random_state"] = None
    start_shape = np.shape(parameters.get("init", ""))
    if start_shape[:1] not in ((), (parameters.get("n_clusters"),)):  # a membership matrix
        del parameters["init"]
    return dict(to_plain(parameters))


def identity(model: Storable) -> dict[str, Any]:
    """What a checkpoint must agree on."""
    described = {"model": type(model).__name__, **_stored_parameters(model)}
    if not isinstance(start := getattr(model, "init", ""), str):
        described["init"] = hashlib.sha256(np.ascontiguousarray(start, "<f8").data).hexdigest()
    del described["verbose"]
    return described


def model_text(model: Storable) -> str:
    """Everything that `load` needs."""
    known = {getattr(dfuzzy, name): name for name in dfuzzy.ALGORITHMS.values()}
    if not (kinds := [known[base] for base in type(model).__mro__ if base in known]):
        raise TypeError(f"{type(model).__name__} cannot be stored, since `load` does not know it")
    fitted, parameters = model.fitted, _stored_parameters(model)
    as_fitted = {name: x for name, x in asdict(fitted.treatment).items() if name in parameters}
    description = {
        "format": FORMAT_VERSION,
        "written_by": dfuzzy.__version__,
        "model": kinds[0],
        "parameters": parameters | as_fitted,
        "features": asdict(fitted.schema),
        "scaling": asdict(fitted.scaling),
        "fitted": fitted.attributes(),
        "shapes": fitted.shapes,
    }
    return json.dumps(to_plain(description))


def center_variables(fitted: Fitted) -> dict[str, Any]:
    """The centres, as variables for people and programs that do not load the model."""
    return {
        "centers": ((CLUSTER, "feature"), fitted.centers),
        CLUSTER: np.arange(fitted.n_clusters),
        "feature": np.array(fitted.schema.names or range(fitted.schema.n_features)),
    }


def save_model(
    model: Storable,
    path: str | os.PathLike[str],
    overwrite: bool,
    storage_options: Mapping[str, Any] | None,
) -> None:
    """Write a zarr group with the model alone."""
    from dfuzzy.io.write.destination import Destination

    text, destination = model_text(model), Destination(path, overwrite, storage_options)
    with destination.staged() as url:
        group = ResultGroup(url, destination.storage_options)
        group.add_variables(center_variables(model.fitted), {})
        group.seal({MODEL_ATTRIBUTE: text})
