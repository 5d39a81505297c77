"""Fuzzy clustering, k-means and mean shift on data larger than memory."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from dfuzzy.analysis.indices import validity
    from dfuzzy.analysis.selection import select
    from dfuzzy.data.files import open_data
    from dfuzzy.engine.clusters import connect
    from dfuzzy.models.fcm import FuzzyCMeans
    from dfuzzy.models.kmeans import KMeans
    from dfuzzy.models.saving import load

# Imported on first use, so that the command line starts at once.
_HOMES = {
    "FuzzyCMeans": "models.fcm",
    "KMeans": "models.kmeans",
    "connect": "engine.clusters",
    "load": "models.saving",
    "open_data": "data.files",
    "select": "analysis.selection",
    "validity": "analysis.indices",
}

# The models, by the name that `--algorithm` takes.
ALGORITHMS = {
    "fcm": "FuzzyCMeans",
    "kmeans": "KMeans",
}

__all__ = [
    "FuzzyCMeans",
    "KMeans",
    "connect",
    "load",
    "open_data",
    "select",
    "validity",
]


def __getattr__(name: str) -> Any:
    if name == "plot":
        return importlib.import_module("dfuzzy.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'dfuzzy' has no attribute {name!r}")
    return getattr(importlib.import_module(f"dfuzzy.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
