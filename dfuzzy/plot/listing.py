"""The report's table of each cluster's most central rows."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from dfuzzy.analysis.outcome import Outcome

_MOST_COLUMNS = 6
_MOST_LETTERS = 160  # of a cell


@dataclass(frozen=True)
class Listing:
    """Rows as text, by cluster, the largest first."""

    names: list[str]
    n_columns: int  # of which `names` may be only some
    rows: dict[int, list[list[str]]]


def listing(outcome: Outcome) -> Listing | None:
    """The representatives, if the result has any."""
    if (found := outcome.representatives()) is None or not len(found):
        return None
    columns = list(found)[1:]
    # Text says most about a row, so it is the last to be left out.
    kept = sorted(columns, key=lambda name: found[name].dtype.kind != "O")[:_MOST_COLUMNS]
    names, groups = [name for name in columns if name in kept], found.groupby("cluster")
    rows = {
        int(cluster): [list(map(_cell, row)) for row in group[names].itertuples(index=False)]
        for cluster, group in sorted(groups, key=lambda pair: -outcome.sizes[pair[0]])
    }
    return Listing(names, len(columns), rows)


def _cell(value: Any) -> str:
    if pd.isna(value) is True:
        return ""
    is_fraction = isinstance(value, float) and not value.is_integer()
    text = f"{value:.7g}" if is_fraction else " ".join(str(value)[: 4 * _MOST_LETTERS].split())
    return text if len(text) <= _MOST_LETTERS else text[: _MOST_LETTERS - 1] + "…"
