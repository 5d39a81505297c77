"""OME-Zarr 0.4 and 0.5 images, at full resolution, by the axes that they declare."""

from typing import Any

import numpy as np
import xarray as xr

from dfuzzy.io.read.bands import band_coordinates
from dfuzzy.io.read.lazy import lazy_variable

_KINDS = {"multiscales", "plate", "well", "bioformats2raw.layout"}
_NAMES = {"channel": "band", "time": "time"}  # by the type of an axis


def _described(group: Any) -> Any:
    return group.attrs.get("ome", group.attrs)  # 0.4 has no key of its own


def is_ome(group: Any) -> bool:
    """Whether a group is an image, or a collection of them."""
    described = _described(group)
    # Geospatial pyramids use the key `multiscales` too, without axes.
    scales = described.get("multiscales", [{"axes": ()}])
    return bool(_KINDS & set(described)) and isinstance(scales, list) and "axes" in scales[0]


def open_ome(group: Any, name: str) -> xr.DataArray:
    """A lazy array with a `band` for each channel, and coordinates in the axes' units."""
    described = _described(group)
    if "multiscales" not in described:
        inner = sorted(key for key in group.group_keys() if key != "OME")
        if len(inner) != 1:
            raise ValueError(f"{name} holds several images; add one of {inner} to the path")
        return open_ome(group[inner[0]], f"{name}/{inner[0]}")
    try:
        return _image(group, described)
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(
            f"cannot read {name} as OME-Zarr 0.4 or 0.5 ({error!r}); convert it, or add the name "
            "of an array in it to the path"
        ) from error


def _image(group: Any, described: Any) -> xr.DataArray:
    pyramid = described["multiscales"][0]
    axes, finest = pyramid["axes"], pyramid["datasets"][0]
    array = group[finest["path"]]
    dims = [_NAMES.get(axis.get("type"), axis["name"]) for axis in axes]
    places = [np.arange(size, dtype=float) for size in array.shape]
    for level in (finest, pyramid):
        for move in level.get("coordinateTransformations", ()):
            if move["type"] != "identity":
                apply = {"scale": np.multiply, "translation": np.add}[move["type"]]
                places = [apply(*pair) for pair in zip(places, move[move["type"]], strict=True)]
    coords: dict[str, Any] = {
        dim: (dim, place, {"units": axis["unit"]} if "unit" in axis else {})
        for dim, place, axis in zip(dims, places, axes, strict=True)
    }
    chunks = dict(zip(dims, array.chunks, strict=True))
    if "band" not in dims:
        dims, array = ["band", *dims], _OneBand(array)
    count = array.shape[dims.index("band")]
    labels = [channel.get("label") for channel in described.get("omero", {}).get("channels", ())]
    coords |= band_coordinates(np.arange(count) + 1, labels if len(labels) == count else [None])
    data = xr.DataArray(lazy_variable(dims, array), coords, name="bands")
    data.encoding["preferred_chunks"] = chunks
    return data


class _OneBand:
    def __init__(self, array: Any) -> None:
        self.array, self.shape, self.dtype = array, (1, *array.shape), array.dtype

    def __getitem__(self, box: tuple[slice, ...]) -> Any:
        return self.array[box[1:]][None][box[0]]
