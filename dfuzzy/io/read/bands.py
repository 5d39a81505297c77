"""A raster's bands have numbers, and perhaps descriptions. Either can stand for them."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from dfuzzy.io.frames import BAND_NUMBER
from dfuzzy.io.request import Request


def band_coordinates(numbers: Any, descriptions: Sequence[str | None]) -> dict[str, Any]:
    """Bands are labelled by their descriptions if all have distinct ones, or else by number."""
    is_named = all(descriptions) and len(set(descriptions)) == len(descriptions)
    return {"band": list(descriptions) if is_named else numbers, BAND_NUMBER: ("band", numbers)}


def with_band_labels(X: xr.DataArray) -> xr.DataArray:
    """What rioxarray opened, with the labels that the file's path would give."""
    numbers = X.indexes.get("band")
    if "rasterio_dtype" not in X.encoding or BAND_NUMBER in X.coords or numbers is None:
        return X
    if numbers.dtype.kind != "i" or not numbers.is_unique or numbers.min() < 1:
        return X
    listed = X.attrs.get("long_name")
    described = isinstance(listed, tuple) and numbers.max() <= len(listed)
    descriptions = [listed[number - 1] for number in numbers] if described else [None]  # type: ignore[index]
    return X.assign_coords(band_coordinates(numbers.values, descriptions))


def band_attributes(X: xr.DataArray) -> dict[Any, Any]:
    """X's attributes, where rioxarray's lists of scales and offsets are arrays that fit X."""
    attrs = dict(X.attrs)
    for listed, key in (("scales", "scale_factor"), ("offsets", "add_offset")):
        if listed not in attrs or "band" not in X.coords:
            continue
        # The lists are those of the whole file, however X was cut.
        factors, numbers = np.asarray(attrs[listed], float), X.coords.get(BAND_NUMBER, X["band"])
        known = set(range(1, len(factors) + 1)).intersection(np.ravel(numbers).tolist())
        if len(known) < numbers.size:
            raise ValueError(
                f"the bands no longer have their numbers in the file, so their {listed} cannot be "
                "matched to them; open the file with mask_and_scale=True"
            )
        shape = [-1 if dim == "band" else 1 for dim in X.dims]
        attrs[key] = factors[numbers.values - 1].reshape(shape)
    return attrs


def _numbers(X: xr.Dataset | xr.DataArray) -> list[int]:
    """The bands' numbers, if they tell the bands apart, as those of stacked files do not."""
    if BAND_NUMBER not in X.coords or "band" not in X.dims:
        return []
    numbers = np.ravel(X[BAND_NUMBER]).tolist()
    return list(numbers) if len(set(numbers)) == X.sizes["band"] else []


def by_number(X: xr.Dataset | xr.DataArray, picks: Sequence[Any]) -> list[Any]:
    """The labels of the picked bands, where some were picked by number."""
    if not (numbers := _numbers(X)):
        return list(picks)
    labels = X["band"].values.tolist()
    numbered = dict(zip(numbers, labels, strict=True))
    return [pick if str(pick) in labels else numbered.get(pick, pick) for pick in picks]


def matching_bands(X: xr.Dataset, request: Request) -> xr.Dataset:
    """X with its bands labelled as a model's are, if only one of the two has descriptions."""
    names = request.expected.names if request.expected else None
    if not names or not (numbers := _numbers(X)):
        return X
    if not all(name.startswith("band=") for name in names):
        return X
    wanted = [name.removeprefix("band=") for name in names]
    if set(map(str, X["band"].values)).intersection(wanted):
        return X
    if set(wanted) <= set(map(str, numbers)):
        return X.assign_coords(band=numbers)
    is_bare = X["band"].dtype.kind == "i" and not any(
        isinstance(variable.attrs.get("long_name"), tuple) for variable in X.values()
    )
    if is_bare and request.features is None and sorted(numbers) == [*range(1, len(wanted) + 1)]:
        warnings.warn(
            f"the bands have no descriptions, and are taken to be {', '.join(wanted)}",
            stacklevel=2,
        )
        return X.assign_coords(band=[wanted[number - 1] for number in numbers])
    return X
