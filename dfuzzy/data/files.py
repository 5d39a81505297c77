"""Opening a path or URL lazily."""

import os
from collections.abc import Mapping
from typing import Any


def open_data(path: Any, storage_options: Mapping[str, Any] | None = None) -> Any:
    """Open a zarr store as something that every model takes for X. No values are read."""
    import xarray as xr
    import zarr

    node = path
    if not isinstance(node, zarr.Group):
        try:
            node = zarr.open(
                os.fspath(path), mode="r", storage_options=dict(storage_options or {}) or None
            )
        except (FileNotFoundError, NotADirectoryError) as error:
            raise FileNotFoundError(f"there is no zarr store at {path}; check the path") from error
    if isinstance(node, zarr.Array):
        return node
    try:
        consolidated = node.metadata.consolidated_metadata is not None
        data = xr.open_zarr(node.store, node.path or None, chunks=None, consolidated=consolidated)
    except KeyError as error:  # its arrays have no dimension names
        arrays = dict(node.arrays())
        if len(arrays) != 1:
            raise ValueError(
                f"{path} is a group of unlabelled arrays; add one of {sorted(arrays)} to the path"
            ) from error
        return arrays.popitem()[1]
    # A store lists its arrays in no fixed order.
    return xr.Dataset({name: data.variables[name] for name in sorted(data.data_vars)}, data.coords)
