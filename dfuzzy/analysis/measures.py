"""The clusters' areas or volumes, in a unit that suits them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

_UNITS = {
    "areas": {"km²": 1e6, "m²": 1, "mm²": 1e-6, "µm²": 1e-12},
    "volumes": {"km³": 1e9, "m³": 1, "mL": 1e-6, "mm³": 1e-9, "µm³": 1e-18},
}


def measured(summary: Mapping[str, Any] | None) -> tuple[str, np.ndarray] | None:
    """A heading such as "area (km²)", and each cluster's number, if a summary has them."""
    for kind, units in _UNITS.items():
        if summary and kind in summary:
            sizes = summary[kind]
            unit = next((x for x in units if sizes.max() >= units[x]), list(units)[-1])
            return f"{kind[:-1]} ({unit})", sizes / units[unit]
    return None
