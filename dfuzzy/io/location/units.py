"""Units of length, as CF, GDAL and OME-Zarr spell them."""

import re
from typing import Any

METRES = {"m": 1, "metre": 1, "km": 1e3, "kilometre": 1e3, "cm": 0.01, "centimetre": 0.01}
METRES |= {"mm": 1e-3, "millimetre": 1e-3, "nm": 1e-9, "nanometre": 1e-9, "angstrom": 1e-10}
METRES |= dict.fromkeys(("um", "\N{MICRO SIGN}m", "micron", "micrometre"), 1e-6)
METRES |= {"ft": 0.3048, "foot": 0.3048, "feet": 0.3048, "us_survey_foot": 1200 / 3937}


def unit_of(coordinate: Any) -> tuple[float, str]:
    """The factor and the name in units such as "km" or "0.3048 metres"."""
    text = str(coordinate.attrs.get("units", "")).strip().lower().replace("meter", "metre")
    factor, name = re.findall(r"^([0-9.]+(?:e-?[0-9]+)?)?\s*(.*?)s?$", text, re.DOTALL)[0]
    return float(factor or 1), name.replace(" ", "_")


def metres_in(coordinate: Any) -> float | None:
    """How long a coordinate's unit is, if it is a length."""
    factor, name = unit_of(coordinate)
    return factor * METRES[name] if name in METRES else None
