"""GeoTIFF and all else that GDAL opens, read by window through rasterio."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import rasterio
import xarray as xr
from rasterio.enums import ColorInterp, MaskFlags

from dfuzzy.io.location.from_gdal import georeferenced
from dfuzzy.io.read.bands import band_coordinates
from dfuzzy.io.read.decoding import Packing
from dfuzzy.io.read.lazy import lazy_variable
from dfuzzy.io.request import listing
from dfuzzy.io.storage.paths import File

CACHE_BYTES = 128 * 2**20  # GDAL would take a twentieth of the machine's memory
COLOURS = ("red", "green", "blue")
_ALPHA_BLOCKS = 16  # that show something, by which an alpha band is judged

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


def _is_transparency(source: Any, number: int) -> bool:
    """Whether a band is alpha in fact: most of the pixels that it shows, it shows in full.

    GDAL tags the fourth of four bands of bytes as alpha unless told otherwise, infrared or not.
    """
    if source.colorinterp[number - 1] != ColorInterp.alpha or source.count == 1:
        return False
    if source.driver != "GTiff":
        return True
    counts = -(-np.array(source.shape) // source.block_shapes[number - 1])
    shown: list[np.ndarray] = []
    for block in np.random.default_rng(0).permutation(counts.prod()):
        window = source.block_window(number, *divmod(int(block), int(counts[1])))
        values = source.read(number, window=window)
        shown += [values[values > 0]] if (values > 0).any() else []
        if len(shown) == _ALPHA_BLOCKS:
            break
    if not shown:
        return True
    values = np.concatenate(shown)
    return bool(2 * np.count_nonzero(values == values.max()) >= values.size)


class _Bands:
    """A file's measurements. If masked or packed they are floats, with NaN for gaps."""

    def __init__(self, file: File, source: Any) -> None:
        self.file = file
        self.alpha = [number for number in source.indexes if _is_transparency(source, number)]
        self.numbers = np.array([number for number in source.indexes if number not in self.alpha])
        self.descriptions = tuple(source.descriptions[number - 1] for number in self.numbers)
        self.scales = np.array(source.scales)[self.numbers - 1, None, None]
        self.offsets = np.array(source.offsets)[self.numbers - 1, None, None]
        # In a VRT, each band may have its own type and its own nodata.
        fills = [source.nodatavals[number - 1] for number in self.numbers]
        dtypes = {source.dtypes[number - 1] for number in self.numbers}
        self.nodata, self.fills = fills[0], np.array(fills, float)[:, None, None]
        self.is_mixed = len(dtypes) > 1 or len(set(map(str, fills))) > 1
        flags = set(source.mask_flag_enums[0])
        self.has_mask = MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags
        packing = Packing(self.scales, self.offsets)
        self.is_decoded = bool(self.alpha or self.has_mask or packing or self.is_mixed)
        self.shape, self.dtype = (len(self.numbers), *source.shape), np.result_type(*dtypes)
        if self.is_decoded:
            self.dtype = packing.dtype(self.dtype)

    def __getitem__(self, box: tuple[slice, ...]) -> Any:
        bands, rows, columns = (range(n)[part] for n, part in zip(self.shape, box, strict=True))
        if not (bands and rows and columns):
            return np.empty((len(bands), len(rows), len(columns)), self.dtype)
        window = (rows[0], rows[-1] + 1), (columns[0], columns[-1] + 1)
        with opened_raster(self.file) as source:
            return self._values(source, list(bands), window)[:, :: rows.step, :: columns.step]

    def _values(self, source: Any, bands: list[int], window: Any) -> Any:
        if self.is_mixed and len(bands) > 1:
            return np.concatenate([self._values(source, [band], window) for band in bands])
        stored = source.read(self.numbers[bands].tolist(), window=window)
        if not self.is_decoded:
            return stored
        values = Packing(self.scales[bands], self.offsets[bands]).unpack(stored, self.dtype)
        values[self._gaps(source, stored, self.fills[bands[0]], window)] = np.nan
        return values

    def _gaps(self, source: Any, stored: np.ndarray, fill: Any, window: Any) -> Any:
        # GDAL's mask is only one of nodata, alpha and a mask band, and a file may have all.
        gaps = stored == fill.item()
        if self.has_mask:
            gaps |= source.read_masks(1, window=window) == 0
        if self.alpha:
            gaps |= (source.read(self.alpha, window=window) == 0).any(axis=0)
        return gaps


class _Colours(_Bands):
    """The colours that a band's palette gives its numbers."""

    def __init__(self, file: File, source: Any) -> None:
        super().__init__(file, source)
        # A TIFF's palette has every number. Its only transparent entry is that of nodata.
        self.palette = np.array(list(source.colormap(1).values()), np.uint8).T[:3]
        self.numbers, self.descriptions = np.arange(1, 4), COLOURS
        self.is_decoded = bool(self.alpha or self.has_mask or self.nodata is not None)
        self.shape = (3, *source.shape)
        self.dtype = np.dtype(np.float32 if self.is_decoded else np.uint8)

    def _values(self, source: Any, bands: list[int], window: Any) -> Any:
        stored = source.read(1, window=window)
        values = self.palette[bands].astype(self.dtype).take(stored, axis=1, mode="clip")
        if self.is_decoded:
            values[:, self._gaps(source, stored, self.fills[0], window)] = np.nan
        return values


def open_geotiff(file: File, in_colour: bool = True) -> xr.DataArray:
    """A lazy (band, y, x) array. Bands are labelled by description, or else by number."""
    with opened_raster(file) as source:
        _check(file, source)
        first, *others = source.colorinterp
        is_painted = first == ColorInterp.palette and set(others) <= {ColorInterp.alpha}
        is_painted &= in_colour and source.descriptions != ("label",)  # a result is its numbers
        bands = (_Colours if is_painted else _Bands)(file, source)
        variable = lazy_variable(("band", "y", "x"), bands)
        if not bands.is_decoded and bands.nodata is not None:
            variable.attrs["_FillValue"] = bands.nodata
        coords = band_coordinates(bands.numbers, bands.descriptions)
        if coords["band"] is bands.numbers and len(set(bands.descriptions)) > 1:
            variable.attrs["long_name"] = bands.descriptions  # where rioxarray has them
        data = georeferenced(xr.DataArray(variable, coords, name="bands"), source)
        chunks = dict(zip(data.dims, (bands.shape[0], *source.block_shapes[0]), strict=True))
    data.encoding |= {"preferred_chunks": chunks, "source": file.url, "is_painted": is_painted}
    return data


def _check(file: File, source: Any) -> None:
    pages = source.subdatasets  # overviews and masks are not among them
    if source.driver != "GTiff" and not source.count:
        raise ValueError(
            f"{file.name} has no bands of its own, but the subdatasets {listing(pages, 6)}; make "
            "a VRT of those to cluster, with gdalbuildvrt -separate"
        )
    if source.driver == "GTiff" and pages:
        raise ValueError(
            f"{file.name} has {len(pages)} pages; save them as the bands of one image or as "
            "separate files, or stack them in a .npy file"
        )
    if source.dtypes[0].startswith("complex"):
        raise ValueError(
            f"{file.name} holds complex numbers, which have no distance here; save their "
            "amplitude, or their two parts as bands"
        )
