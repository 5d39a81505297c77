"""PNG and JPEG pictures, as they are shown: upright, and in colours and not palette numbers."""

import numpy as np
import xarray as xr
from PIL import Image, ImageOps

from dfuzzy.io.location.from_gdal import georeferenced, is_located
from dfuzzy.io.read.bands import band_coordinates
from dfuzzy.io.read.formats.geotiff import COLOURS, open_geotiff, opened_raster
from dfuzzy.io.storage.paths import File

_BANDS = {1: ("grey",), 3: COLOURS}


def open_image(file: File) -> xr.DataArray:
    """A picture with a `band` dimension. Wholly transparent pixels are NaN."""
    try:
        with file.open() as stream, Image.open(stream, formats=["PNG", "JPEG"]) as image:
            if image.format == "PNG" and getattr(image, "is_animated", False):
                raise ValueError(f"{file.name} is an animation; save one frame as a picture")
            is_deep = image.format == "PNG" and ";16" in str(image.tile[0][3])
            # Pillow would keep only eight bits of each colour.
            data = open_geotiff(file).load() if is_deep else _placed(file, image)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(
            f"cannot read {file.name} as a picture ({error}); save it again, as TIFF if it is huge"
        ) from error
    names = _BANDS[data.sizes["band"]]
    data = data.assign_coords(band_coordinates(np.arange(len(names)) + 1, names))
    data.encoding["source"] = file.url
    return data


def _placed(file: File, image: Image.Image) -> xr.DataArray:
    """On the ground if a world file or a sidecar says where, or else upright."""
    with opened_raster(file) as source:
        if is_located(source):
            return georeferenced(_eight_bits(image), source)
    return _eight_bits(ImageOps.exif_transpose(image))


def _eight_bits(image: Image.Image) -> xr.DataArray:
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    has_alpha = image.has_transparency_data
    pixels = np.atleast_3d(np.asarray(image.convert(mode + "A" * has_alpha)))
    if has_alpha:
        pixels, alpha = pixels[..., :-1], pixels[..., -1:]
        pixels = pixels if alpha.all() else np.where(alpha, pixels, np.float32("nan"))
    return xr.DataArray(pixels, dims=("y", "x", "band"), name="bands")
