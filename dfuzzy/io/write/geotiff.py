"""Results as GeoTIFF: a band of labels, then a band for each cluster of each layer."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import rasterio
import xarray as xr

from dfuzzy.io import grid
from dfuzzy.io.ranks import LABEL_LAYERS
from dfuzzy.io.read.formats.geotiff import CACHE_BYTES, open_geotiff, opened_raster
from dfuzzy.io.storage.paths import File
from dfuzzy.io.storage.store import PACKED_MISSING, PACKED_ONE
from dfuzzy.io.write.banded import layers_in
from dfuzzy.io.write.georeferencing import as_raster
from dfuzzy.io.write.layout import Layers, Layout, Region, Writer, packed
from dfuzzy.io.write.palette import palette

_DIMS_ATTRIBUTE = "dfuzzy_dims"
_TILE = 256


class GeotiffWriter(Writer):
    """One tiled GeoTIFF. Its bands must share a type and a nodata value."""

    def __init__(self, path: str, layout: Layout) -> None:
        self._layout, self._raster = layout, as_raster(layout.table)
        lines = layout.lines
        self._is_packed = layout.precision == "uint8"
        is_map = len(lines) == 1
        dtype, self._nodata = layout.precision, -1
        if is_map:  # only unsigned types take a colour table
            dtype = np.min_scalar_type(layout.n_clusters).name
            self._nodata = int(np.iinfo(dtype).max)
        elif self._is_packed and layout.n_clusters <= PACKED_MISSING:
            self._nodata = PACKED_MISSING
        elif self._is_packed:
            dtype = "int32"
        self._file = rasterio.open(
            path,
            "w",
            driver="GTiff",
            count=len(lines),
            dtype=dtype,
            nodata=self._nodata,
            tiled=True,
            blockxsize=_TILE,
            blockysize=_TILE,
            interleave="band",
            # Unless it is told, GDAL takes a fourth band of bytes for alpha.
            photometric="palette" if is_map else "minisblack",
            compress="deflate",
            zlevel=1,
            num_threads="all_cpus",
            bigtiff="if_safer",
            **self._raster.profile,
        )
        self._file.descriptions = lines
        if is_map:
            self._file.write_colormap(1, dict(enumerate(palette(layout.n_clusters).tolist())))
        if self._is_packed:
            self._file.scales = [1, *[1 / PACKED_ONE] * (len(lines) - 1)]

    def write(self, region: Region, layers: Layers) -> None:
        """Add a window to every band."""
        axes = self._raster.axes
        window = tuple((region[axis].start, region[axis].stop) for axis in axes)
        shape = [stop - start for start, stop in window]
        bands = []
        for name in self._layout.names:
            values = layers[name]
            gaps = values < 0 if name in LABEL_LAYERS else np.isnan(values)
            values = packed(values) if self._is_packed and name != "label" else values
            values = np.where(gaps, self._nodata, values).astype(self._file.dtypes[0])
            bands.append(np.moveaxis(values, np.add(axes, 1), (-2, -1)).reshape(-1, *shape))
        with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES):
            self._file.write(np.concatenate(bands), window=window)

    def seal(self, attributes: Mapping[str, str]) -> None:
        """Add the attributes as tags."""
        dims = json.dumps([self._layout.dims[axis] for axis in self._raster.axes])
        self._file.update_tags(**attributes, **{_DIMS_ATTRIBUTE: dims})

    def close(self) -> None:
        """Close the file."""
        self._file.close()


def read_attributes(file: File) -> dict[str, Any]:
    """The file's tags."""
    with opened_raster(file) as source:
        return dict(source.tags())


def open_layers(file: File) -> xr.Dataset:
    """A result's layers, lazily, with -1 and NaN for nodata."""
    bands = open_geotiff(file)
    tiles = grid.regular(bands.shape[1:], (_TILE, _TILE))
    rows, columns = grid.grouped(tiles, 8 * len(bands), grid.Sizing(1, CACHE_BYTES))
    layers = layers_in(bands, list(bands["band"].values), {"y": rows, "x": columns})
    dims = zip("yx", json.loads(read_attributes(file)[_DIMS_ATTRIBUTE]), strict=True)
    return layers.rename({old: new for old, new in dims if old != new})
