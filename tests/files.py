"""What the tests of files share."""

import numpy as np
import pandas as pd
import pytest
import rasterio
from affine import Affine

from dfuzzy import FuzzyCMeans
from dfuzzy.estimator import streaming
from dfuzzy.io.read.formats import pieces
from dfuzzy.io.storage import paths
from tests import plain

ROWS = (plain.mixture(600, 3, 3, 0.2)[0] * 10 + 50).round(2)
TABLE = pd.DataFrame(ROWS, columns=list("abc")).assign(name=[f"é {k}" for k in range(600)])
BANDS = (ROWS.T.reshape(3, 20, 30) * 100).round().astype("u2")
TRANSFORM = Affine(30.007639915074346, 0, 360281.782, 0, -30.042659077809464, 6406678.3831)
# A GeoTIFF cannot hold it, so GDAL writes it to a sidecar.
POLE = "+proj=ob_tran +o_proj=longlat +o_lon_p=0 +o_lat_p=39.25 +lon_0=18 +datum=WGS84"


def fit(X, sample_weight=None, **parameters):
    return FuzzyCMeans(3, m=2, random_state=0, **parameters).fit(X, sample_weight=sample_weight)


@pytest.fixture(params=["small", "large"])
def size(request, monkeypatch):
    """Under "large", a few hundred rows are read and written in many pieces."""
    if request.param == "large":
        monkeypatch.setattr(paths, "SMALL_BYTES", 2000)
        monkeypatch.setattr(pieces, "PIECE_BYTES", 5000)
        monkeypatch.setattr(streaming, "BLOCK_BYTES", 4000)
        monkeypatch.setattr(streaming, "BATCH_BYTES", 12000)
    return request.param


def write_geotiff(path, bands=BANDS, mask=None, settings=None, **profile):
    count, height, width = bands.shape
    profile = {"crs": "EPSG:2154", "transform": TRANSFORM, "driver": "GTiff"} | profile
    shape = {"count": count, "height": height, "width": width, "dtype": bands.dtype}
    with rasterio.open(path, "w", **shape, **profile) as file:
        for name, value in (settings or {}).items():
            setattr(file, name, value)
        file.write(bands)
        if mask is not None:
            file.write_mask(np.asarray(mask))
    return path
