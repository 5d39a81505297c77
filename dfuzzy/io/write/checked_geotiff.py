"""Reading a GeoTIFF back, because GDAL does not report what fails while it flushes or closes."""

import itertools
import os
from collections.abc import Mapping
from xml.etree import ElementTree

import numpy as np
import rasterio
from rasterio._err import CPLE_BaseError  # what `build_overviews` lets through

from dfuzzy.io.read.formats.geotiff import CACHE_BYTES
from dfuzzy.io.write.georeferencing import as_raster
from dfuzzy.io.write.geotiff import GeotiffWriter
from dfuzzy.io.write.layout import Layers, Layout, Region, UnwrittenError, Writer
from dfuzzy.io.write.overviews import add_overviews

_TILES_AT_ONCE = 64  # for GDAL's threads to share


class CheckedGeotiffWriter(Writer):
    """A `GeotiffWriter` that raises unless its file is whole."""

    def __init__(self, path: str, layout: Layout) -> None:
        self._path, self._layout = path, layout
        self._writer = GeotiffWriter(path, layout)
        self._n_values = 0  # other than gaps, which is what a lost tile reads as

    def write(self, region: Region, layers: Layers) -> None:
        """Add a block."""
        for name in self._layout.names:
            self._n_values += int(np.count_nonzero(layers[name] >= 0))
        try:
            self._writer.write(region, layers)
        except rasterio.errors.RasterioIOError as error:
            raise UnwrittenError(str(error.__cause__ or error)) from error

    def seal(self, attributes: Mapping[str, str]) -> None:
        """Finish the file, with overviews if it is a map of labels, and check it."""
        self._writer.seal(attributes)
        self._writer.close()
        try:
            is_whole = self._is_whole(attributes)
            if is_whole and len(self._layout.lines) == 1:
                is_whole = add_overviews(self._path)
        except (rasterio.errors.RasterioError, CPLE_BaseError, ElementTree.ParseError):
            is_whole = False
        if not is_whole:
            raise UnwrittenError("GDAL left a part of it unwritten")

    def close(self) -> None:
        """Close the file."""
        self._writer.close()

    def _is_whole(self, attributes: Mapping[str, str]) -> bool:
        if os.path.exists(sidecar := f"{self._path}.aux.xml"):
            ElementTree.parse(sidecar)
        has_crs = as_raster(self._layout.table).profile.get("crs")
        settings = rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES, GDAL_NUM_THREADS="ALL_CPUS")
        with settings, rasterio.open(self._path) as file:
            if attributes.keys() - file.tags().keys():
                return False
            if has_crs and not (file.crs or file.gcps[1]):
                return False
            height, width = file.block_shapes[0]
            width *= max(_TILES_AT_ONCE // file.count, 1)
            corners = itertools.product(range(0, file.height, height), range(0, file.width, width))
            tiles = (file.read(window=((y, y + height), (x, x + width))) for y, x in corners)
            return self._n_values == sum(np.count_nonzero(tile != file.nodata) for tile in tiles)
