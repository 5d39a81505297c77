"""Fuzzy clustering, k-means and mean shift on data larger than memory."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from dfuzzy.analysis.indices import validity as validity
    from dfuzzy.analysis.selection import select as select
    from dfuzzy.estimator.loading import load as load
    from dfuzzy.estimator.loading import open_result as open_result
    from dfuzzy.fitting.diagnostics import DataWarning as DataWarning
    from dfuzzy.io.read.files import open_data as open_data
    from dfuzzy.models.conditional import ConditionalCMeans as ConditionalCMeans
    from dfuzzy.models.fcm import FuzzyCMeans as FuzzyCMeans
    from dfuzzy.models.gustafson_kessel import GustafsonKessel as GustafsonKessel
    from dfuzzy.models.inclusion import InclusionCMeans as InclusionCMeans
    from dfuzzy.models.kernel import KernelCMeans as KernelCMeans
    from dfuzzy.models.kmeans import KMeans as KMeans
    from dfuzzy.models.meanshift import MeanShift as MeanShift
    from dfuzzy.models.minkowski import MinkowskiCMeans as MinkowskiCMeans
    from dfuzzy.models.mixture import GaussianMixture as GaussianMixture
    from dfuzzy.models.possibilistic import PossibilisticCMeans as PossibilisticCMeans
    from dfuzzy.models.possibilistic import PossibilisticFuzzyCMeans as PossibilisticFuzzyCMeans
    from dfuzzy.models.spatial import SpatialCMeans as SpatialCMeans
    from dfuzzy.runtime.clusters import connect as connect

# What `--algorithm` takes, with the module and the name of its model.
_MODELS = {
    "fcm": ("fcm", "FuzzyCMeans"),
    "kmeans": ("kmeans", "KMeans"),
    "pcm": ("possibilistic", "PossibilisticCMeans"),
    "pfcm": ("possibilistic", "PossibilisticFuzzyCMeans"),
    "minkowski": ("minkowski", "MinkowskiCMeans"),
    "gk": ("gustafson_kessel", "GustafsonKessel"),
    "kernel": ("kernel", "KernelCMeans"),
    "conditional": ("conditional", "ConditionalCMeans"),
    "inclusion": ("inclusion", "InclusionCMeans"),
    "spatial": ("spatial", "SpatialCMeans"),
    "gmm": ("mixture", "GaussianMixture"),
    "meanshift": ("meanshift", "MeanShift"),
}
ALGORITHMS = {algorithm: name for algorithm, (_, name) in _MODELS.items()}

# Everything is imported on first use, so that the command line starts at once.
_HOMES = {name: f"models.{module}" for module, name in _MODELS.values()} | {
    "DataWarning": "fitting.diagnostics",
    "connect": "runtime.clusters",
    "load": "estimator.loading",
    "open_data": "io.read.files",
    "open_result": "estimator.loading",
    "select": "analysis.selection",
    "validity": "analysis.indices",
}
_SUBMODULES = ("contexts", "inclusion", "plot")

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"dfuzzy.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'dfuzzy' has no attribute {name!r}")
    return getattr(importlib.import_module(f"dfuzzy.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES]
