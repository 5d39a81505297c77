"""Several images as one input: files on one grid are bands, and other grids are other scenes."""

import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from dfuzzy.io.frames import BAND_NUMBER
from dfuzzy.io.location.mappings import GCPS, RPCS, SCAN, TRANSFORM, as_matrix
from dfuzzy.io.read.lazy import lazy_variable
from dfuzzy.io.request import listing
from dfuzzy.io.scenes import Scenes
from dfuzzy.io.storage.paths import File

_SLACK = 0.01  # of a pixel, as for any grid
_KEPT = ("preferred_chunks", "grid_mapping")  # of the first file's encoding
_LIKE_PIXELS = 0.05  # reprojected scenes differ by less; one sensor's resolutions by half or more


@dataclass(frozen=True, eq=False)
class _Grid:
    sizes: dict[Any, int]
    affine: np.ndarray  # takes the numbers of a pixel, and 1, to its place
    crs: Any
    models: list[str | None]  # control points and polynomials

    @classmethod
    def of(cls, image: xr.DataArray) -> "_Grid":
        sizes = {dim: size for dim, size in image.sizes.items() if dim != "band"}
        mapping = image["spatial_ref"].attrs if "spatial_ref" in image.coords else {}
        if SCAN in mapping:
            from dfuzzy.io.location.scans import voxels_to_world

            return cls(sizes, voxels_to_world(image), None, [])
        transform = as_matrix(mapping.get(TRANSFORM, "0 1 0 0 0 1"))
        models = [mapping.get(key) for key in (GCPS, RPCS)]
        return cls(sizes, np.asarray(transform)[:2, [1, 0, 2]], image.rio.crs, models)

    @property
    def pixel(self) -> np.ndarray:
        return np.sort(np.linalg.norm(self.affine[:, :-1], axis=0))

    def is_like(self, other: "_Grid") -> bool:
        if list(self.sizes.items()) != list(other.sizes.items()) or self.models != other.models:
            return False
        drift = np.abs(self.affine - other.affine) @ [*self.sizes.values(), 1]
        return bool(drift.max() <= _SLACK * self.pixel[0] and self.crs == other.crs)


def put_together(files: Sequence[File], images: Sequence[xr.DataArray]) -> xr.DataArray | Scenes:
    """One stack of bands, or one for each scene."""
    grids = [_Grid.of(image) for image in images]
    _check_resolution(files, grids)
    groups: dict[_Grid, list[int]] = {}
    for k, grid in enumerate(grids):
        groups.setdefault(next(filter(grid.is_like, groups), grid), []).append(k)
    if len(groups) == 1:
        return _stack(files, images)
    members = list(groups.values())
    if len({_bands(image) for image in images}) == 1 and images[0].sizes["band"] > 1:
        members = [[k] for k in range(len(files))]  # two dates of one place are two scenes
    scenes = [_stack([files[k] for k in ks], [images[k] for k in ks]) for ks in members]
    for scene, ks in zip(scenes, members, strict=True):
        if _bands(scene) != _bands(scenes[0]):
            raise ValueError(
                f"{files[0].name} and {files[ks[0]].name} lie on different grids, but are not "
                f"scenes with the same bands: one grid has {listing(scenes[0]['band'].values)}, "
                f"and the other {listing(scene['band'].values)}; narrow the pattern, or put "
                "bands on one grid with gdalwarp"
            )
    stems = [_shared_start([_words(files[k]) for k in ks]) for ks in members]
    ending = ".tif" if len(grids[0].sizes) == 2 else ".nii.gz"
    return Scenes(dict(zip(_scene_names(stems), scenes, strict=True)), ending)


def _bands(image: xr.DataArray) -> frozenset[str]:
    return frozenset(map(str, image["band"].values))


def _check_resolution(files: Sequence[File], grids: Sequence[_Grid]) -> None:
    for file, grid in zip(files, grids, strict=True):
        if not np.allclose(grid.pixel, grids[0].pixel, rtol=_LIKE_PIXELS, atol=0):
            one, other = (" x ".join(f"{n:.4g}" for n in x.pixel) for x in (grids[0], grid))
            remedy = "nibabel.processing.resample_from_to"
            if len(grid.sizes) == 2:
                remedy = "`gdalbuildvrt -separate -resolution highest stack.vrt FILES` for bands"
            raise ValueError(
                f"the files differ in resolution: {files[0].name} has pixels of {one}, and "
                f"{file.name} of {other}; name only those of one resolution, or resample them, "
                f"as with {remedy}"
            )


def _words(file: File) -> list[str]:
    """A path less its ending, cut before each separator."""
    stem = re.sub(r"\.\w+(\.gz)?$", "", file.url.replace(os.sep, "/"), flags=re.IGNORECASE)
    return re.split(r"(?=[/_. -])", stem)


def _shared_start(paths: Sequence[Sequence[str]]) -> list[str]:
    alike = itertools.takewhile(lambda words: len(set(words)) == 1, zip(*paths, strict=False))
    return [words[0] for words in alike]


def _distinct(paths: Sequence[Sequence[str]]) -> list[str]:
    """Each path without the words that all start or end with."""
    most = min(map(len, paths)) - 1
    start = min(len(_shared_start(paths)), most)
    end = min(len(_shared_start([words[::-1] for words in paths])), most - start)
    kept = ("".join(words[start : len(words) - end]) for words in paths)
    return [text.lstrip("/_. -").replace("/", "_") for text in kept]


def _scene_names(stems: Sequence[Sequence[str]]) -> list[str]:
    """Their files' own names if these differ, else their folders', and else numbers."""
    own = ["".join(words).rpartition("/")[2] for words in stems]
    for names in (own, _distinct(stems)):
        if all(names) and len({name.lower() for name in names}) == len(names):
            return names
    return [f"scene_{k + 1}" for k in range(len(stems))]


def _stack(files: Sequence[File], images: Sequence[xr.DataArray]) -> xr.DataArray:
    if len(files) == 1:
        return images[0]
    names = _distinct([_words(file) for file in files])
    if twice := [file for file, name in zip(files, names, strict=True) if names.count(name) > 1]:
        raise ValueError(
            f"{twice[0].name} and {twice[1].name} would give bands of one name; leave one out"
        )
    labels = [
        name if image.sizes["band"] == 1 else f"{name}_{band}"
        for name, image in zip(names, images, strict=True)
        for band in image["band"].values
    ]
    lead, bands = images[0], _Stacked(images)
    coords = lead.drop_vars(["band", BAND_NUMBER]).coords
    data = xr.DataArray(lazy_variable(lead.dims, bands), coords, name="bands")
    data = data.assign_coords(band=labels)
    if not bands.has_nan and bands.fills[0] is not None:
        data.attrs["_FillValue"] = bands.fills[0]
    data.encoding = {key: x for key, x in lead.encoding.items() if key in _KEPT}
    data.encoding["sources"] = [file.url for file in files]
    return data.load() if all(image.variable._in_memory for image in images) else data


class _Stacked:
    """Images side by side along `band`. Gaps become NaN unless all mark theirs alike."""

    def __init__(self, images: Sequence[xr.DataArray]) -> None:
        self.dims = images[0].dims
        self.axis = self.dims.index("band")
        self.parts = [image.variable for image in images]
        self.fills = [image.attrs.get("_FillValue") for image in images]
        self.has_nan = any(fill != self.fills[0] for fill in self.fills)
        self.dtype = np.result_type(*(x.dtype for x in images), *[np.float32] * self.has_nan)
        self.bands = [(k, n) for k, x in enumerate(images) for n in range(x.sizes["band"])]
        self.shape = tuple((dict(images[0].sizes) | {"band": len(self.bands)}).values())

    def __getitem__(self, box: tuple[slice, ...]) -> Any:
        shape = [len(range(size)[part]) for size, part in zip(self.shape, box, strict=True)]
        values = np.empty(shape, self.dtype)
        wanted, where = self.bands[box[self.axis]], dict(zip(self.dims, box, strict=True))
        for k in dict.fromkeys(k for k, _ in wanted):
            lines = [line for line, band in enumerate(wanted) if band[0] == k]
            part = self.parts[k].isel(where | {"band": [wanted[line][1] for line in lines]})
            stored = part.compute().transpose("band", *(x for x in self.dims if x != "band")).values
            out = np.moveaxis(values, self.axis, 0)[lines[0] : lines[-1] + 1]
            out[...] = stored
            if self.has_nan and self.fills[k] is not None:
                out[stored == self.fills[k]] = np.nan
        return values
