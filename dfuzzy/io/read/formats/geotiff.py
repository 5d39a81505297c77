"""GeoTIFF files, read by window through rasterio."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import rasterio
import xarray as xr
from rasterio.enums import ColorInterp, MaskFlags
from rioxarray.rioxarray import affine_to_coords
from xarray.backends import BackendArray
from xarray.core import indexing

from dfuzzy.io.frames import BAND_NUMBER
from dfuzzy.io.storage.paths import File

CACHE_BYTES = 128 * 2**20  # GDAL would take a twentieth of the machine's memory

# Not a `catch_warnings` block, which is unsafe on threads. A plain TIFF is a fine input.
warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)


@contextlib.contextmanager
def opened_raster(file: File) -> Iterator[Any]:
    """A handle of the caller's own, since threads cannot share one."""
    with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES):
        try:
            source = rasterio.open(file.path, opener=None if file.is_local else file.fs)
        except rasterio.errors.RasterioIOError as error:
            raise OSError(f"cannot read {file.name} as a raster ({error})") from error
        with source:
            yield source


class _Bands(BackendArray):
    """The bands other than alpha. If masked or packed they are floats, with NaN for gaps."""

    def __init__(self, file: File, source: Any) -> None:
        kinds = dict(zip(source.indexes, source.colorinterp, strict=True))
        self.file = file
        self.alpha = [number for number, kind in kinds.items() if kind == ColorInterp.alpha]
        self.numbers = np.array([number for number in kinds if number not in self.alpha])
        self.scales = np.array(source.scales)[self.numbers - 1, None, None]
        self.offsets = np.array(source.offsets)[self.numbers - 1, None, None]
        self.nodata = source.nodata
        has_mask = any(MaskFlags.per_dataset in flags for flags in source.mask_flag_enums)
        is_packed = (self.scales != 1).any() or self.offsets.any()
        self.is_decoded = bool(self.alpha or has_mask or is_packed)
        self.shape, self.dtype = (len(self.numbers), *source.shape), np.dtype(source.dtypes[0])
        if self.is_decoded:
            self.dtype = np.result_type(self.dtype, np.float32)

    def __getitem__(self, key: Any) -> Any:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> Any:
        parts = [part if isinstance(part, slice) else slice(part, part + 1) for part in key]
        bands, rows, columns = (range(n)[part] for n, part in zip(self.shape, parts, strict=True))
        if not (bands and rows and columns):
            values = np.empty((len(bands), len(rows), len(columns)), self.dtype)
        else:
            window = (rows[0], rows[-1] + 1), (columns[0], columns[-1] + 1)
            values = self._window(list(bands), window)[:, :: rows.step, :: columns.step]
        return values[tuple(slice(None) if isinstance(part, slice) else 0 for part in key)]

    def _window(self, bands: list[int], window: Any) -> Any:
        numbers = self.numbers[bands].tolist()
        with opened_raster(self.file) as source:
            stored = source.read(numbers, window=window)
            if not self.is_decoded:
                return stored
            gaps = source.read_masks(numbers, window=window) == 0
            # GDAL's mask is only one of nodata, alpha and a mask band, and a file may have all.
            if self.alpha:
                gaps |= (source.read(self.alpha, window=window) == 0).any(axis=0)
            if self.nodata is not None:
                gaps |= stored == self.nodata
        values = stored.astype(self.dtype, copy=False)
        values[gaps] = np.nan
        values *= self.scales[bands]
        values += self.offsets[bands]
        return values


def open_geotiff(file: File) -> xr.DataArray:
    """A lazy (band, y, x) array. Bands are labelled by description, or else by number."""
    with opened_raster(file) as source:
        if pages := source.subdatasets:  # overviews and masks are not among them
            raise ValueError(
                f"{file.name} has {len(pages)} pages; save them as the bands of one image or as "
                "separate files, or stack them in a .npy file"
            )
        bands = _Bands(file, source)
        names = [source.descriptions[number - 1] for number in bands.numbers]
        labels = names if all(names) and len(set(names)) == len(names) else bands.numbers
        attrs = {} if bands.is_decoded or bands.nodata is None else {"_FillValue": bands.nodata}
        variable = xr.Variable(("band", "y", "x"), indexing.LazilyIndexedArray(bands), attrs)
        coords = {"band": labels, BAND_NUMBER: ("band", bands.numbers)}
        data = _georeferenced(xr.DataArray(variable, coords, name="bands"), source)
        chunks = dict(zip(data.dims, (len(names), *source.block_shapes[0]), strict=True))
    data.encoding |= {"preferred_chunks": chunks, "source": file.url}
    return data


def _georeferenced(data: xr.DataArray, source: Any) -> xr.DataArray:
    transform, (points, points_crs) = source.transform, source.gcps
    if points and transform.is_identity:
        return data.rio.write_gcps(points, points_crs, inplace=True)  # type: ignore[no-any-return]
    if transform.is_identity and not source.crs:
        return data
    if not (transform.b or transform.d):  # a rotated grid has no coordinates along its axes
        data = data.assign_coords(affine_to_coords(transform, source.width, source.height))
    if source.crs:
        data.rio.write_crs(source.crs, inplace=True)
        if "x" in data.coords:
            data.rio.write_coordinate_system(inplace=True)
    data.rio.write_transform(transform, inplace=True)
    return data
