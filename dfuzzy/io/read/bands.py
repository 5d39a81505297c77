"""A raster's bands have numbers, and perhaps descriptions. Either can stand for them."""

import warnings
from collections.abc import Sequence
from typing import Any

import xarray as xr

from dfuzzy.io.frames import BAND_NUMBER
from dfuzzy.io.request import Request


def by_number(X: xr.Dataset | xr.DataArray, picks: Sequence[Any]) -> list[Any]:
    """The labels of the picked bands, where some were picked by number."""
    if BAND_NUMBER not in X.coords or "band" not in X.dims:
        return list(picks)
    labels = X["band"].values.tolist()
    numbered = dict(zip(X[BAND_NUMBER].values.tolist(), labels, strict=True))
    return [pick if str(pick) in labels else numbered.get(pick, pick) for pick in picks]


def matching_bands(X: xr.Dataset, request: Request) -> xr.Dataset:
    """X with its bands labelled as a model's are, if only one of the two has descriptions."""
    names = request.expected.names if request.expected else None
    if not names or BAND_NUMBER not in X.coords or "band" not in X.dims:
        return X
    if not all(name.startswith("band=") for name in names):
        return X
    wanted = [name.removeprefix("band=") for name in names]
    own = set(map(str, X["band"].values))
    if own.intersection(wanted):
        return X
    if all(map(str.isdecimal, wanted)) and max(map(int, wanted)) <= X[BAND_NUMBER].max():
        return X.assign_coords(band=X[BAND_NUMBER].values)
    if X["band"].dtype.kind == "i" and request.features is None and len(own) == len(wanted):
        warnings.warn(
            f"the bands have no descriptions, and are taken to be {', '.join(wanted)}",
            stacklevel=2,
        )
        return X.assign_coords(band=wanted)
    return X
