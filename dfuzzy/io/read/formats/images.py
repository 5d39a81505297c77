"""PNG and JPEG pictures, as they are shown: upright, and in colours and not palette numbers."""

import numpy as np
import xarray as xr
from PIL import Image, ImageOps

from dfuzzy.extras import require_extra
from dfuzzy.io.frames import BAND_NUMBER
from dfuzzy.io.storage.paths import File

_BANDS = {1: ["grey"], 3: ["red", "green", "blue"]}


def open_image(file: File) -> xr.DataArray:
    """A picture with a `band` dimension. Wholly transparent pixels are NaN."""
    try:
        with file.open() as stream, Image.open(stream, formats=["PNG", "JPEG"]) as image:
            if image.format == "PNG" and getattr(image, "is_animated", False):
                raise ValueError(f"{file.name} is an animation; save one frame as a picture")
            is_deep = image.format == "PNG" and ";16" in str(image.tile[0][3])
            data = _sixteen_bits(file) if is_deep else _eight_bits(image)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(
            f"cannot read {file.name} as a picture ({error}); save it again, as TIFF if it is huge"
        ) from error
    names = _BANDS[data.sizes["band"]]
    data = data.assign_coords({"band": names, BAND_NUMBER: ("band", np.arange(len(names)) + 1)})
    data.encoding["source"] = file.url
    return data


def _eight_bits(image: Image.Image) -> xr.DataArray:
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    has_alpha = image.has_transparency_data
    upright = ImageOps.exif_transpose(image).convert(mode + "A" * has_alpha)
    pixels = np.atleast_3d(np.asarray(upright))
    if has_alpha:
        pixels, alpha = pixels[..., :-1], pixels[..., -1:]
        pixels = pixels if alpha.all() else np.where(alpha, pixels, np.float32("nan"))
    return xr.DataArray(pixels, dims=("y", "x", "band"), name="bands")


def _sixteen_bits(file: File) -> xr.DataArray:
    """Through GDAL, because Pillow would keep only eight bits of each colour."""
    require_extra("raster", "rioxarray")
    from dfuzzy.io.read.formats.geotiff import open_geotiff

    return open_geotiff(file).load()
