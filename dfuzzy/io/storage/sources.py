"""Finding the zarr stores that a lazy object reads."""

import contextlib
import os
import pickle
from typing import Any

import cloudpickle
import numpy as np


def stores_in(source: Any) -> list[Any]:
    """The `StorePath` of each zarr array or group inside any object."""
    from zarr.storage import StorePath

    found = []

    class Finder(cloudpickle.Pickler):
        """Pickling is the one walk that reaches the stores inside any lazy object."""

        def persistent_id(self, value: Any) -> Any:
            if isinstance(value, StorePath):
                found.append(value)
            return 0 if isinstance(value, np.ndarray | StorePath) else None

    with open(os.devnull, "wb") as nowhere, contextlib.suppress(pickle.PicklingError, TypeError):
        Finder(nowhere).dump(source)
    return found


def anchor_folders(source: Any) -> set[str]:
    """Make the paths of local stores absolute, since workers start elsewhere; and list them."""
    from zarr.storage import LocalStore

    local = [path for path in stores_in(source) if isinstance(path.store, LocalStore)]
    for path in local:
        path.store.root = path.store.root.absolute()
    return {str(path.store.root / path.path) for path in local}
