"""A map's reduced copies, with which a GIS draws it at once at any scale."""

import os

import rasterio
from rasterio.enums import Resampling

from dfuzzy.io.read.formats.geotiff import CACHE_BYTES

_DIRECTORY_BYTES = 2**12  # of a level, without its colour table


def add_overviews(path: str) -> bool:
    """Halve a GeoTIFF until it fits in a tile, and say whether all of that was stored."""
    settings = {"GDAL_CACHEMAX": CACHE_BYTES, "GDAL_NUM_THREADS": "ALL_CPUS", "ZLEVEL_OVERVIEW": 1}
    with rasterio.Env(**settings):
        with rasterio.open(path) as file:
            count = ((max(file.shape) - 1) // file.block_shapes[0][0]).bit_length()
            colour_bytes = 6 * len(file.colormap(1))
        if not count:
            return True
        _try_room(path, os.path.getsize(path) + count * (_DIRECTORY_BYTES + colour_bytes))
        with rasterio.open(path, "r+") as file:
            file.build_overviews([2 << level for level in range(count)], Resampling.nearest)
        return all(_is_stored(path, level) for level in range(count))


def _try_room(path: str, n_bytes: int) -> None:
    """GDAL can crash if the disk fills while it lays overviews out. They are smaller than this."""
    size = os.path.getsize(path)
    with open(path, "ab") as file:
        for start in range(0, n_bytes, 2**20):
            file.write(os.urandom(min(2**20, n_bytes - start)))  # some disks compress zeros
    os.truncate(path, size)


def _is_stored(path: str, level: int) -> bool:
    """A tile that was never stored has no size, and one that was cut cannot be read."""
    with rasterio.open(path, overview_level=level) as file:
        tiles = file.block_windows(1)
        return all(file.block_size(1, *at) and file.read(window=x).size for at, x in tiles)
