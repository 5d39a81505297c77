"""Reading a result back from a format that has only one array, with a band for each line."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from dfuzzy.io.frames import BAND_NUMBER
from dfuzzy.io.ranks import LABEL_LAYERS, line_dim
from dfuzzy.io.storage.store import ONE_PER_ROW


def layers_in(
    bands: xr.DataArray, lines: Sequence[Any], chunks: Mapping[Hashable, Any]
) -> xr.Dataset:
    """The layers of bands with these names, lazily, with -1 and NaN for nodata."""
    names = [str(line).rsplit("_", 1)[0] for line in lines]
    bands = bands.drop_vars(["band", BAND_NUMBER])
    variables = {}
    for name in dict.fromkeys(names):
        first = names.index(name)
        layer = bands.isel(band=slice(first, first + names.count(name)))
        layer = layer.drop_encoding().chunk(chunks)
        if "_FillValue" in layer.attrs:
            layer = layer.where(layer != layer.attrs["_FillValue"])
        layer = layer.fillna(-1).astype(np.int32) if name in LABEL_LAYERS else layer
        layer.attrs = {"grid_mapping": "spatial_ref"} if "spatial_ref" in layer.coords else {}
        variables[name] = (
            layer.isel(band=0) if name in ONE_PER_ROW else layer.rename(band=line_dim(name))
        )
    return xr.Dataset(variables)
