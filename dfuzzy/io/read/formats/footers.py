"""Lines below a text table that would pass for rows."""

import math
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from dfuzzy.io.read.formats.columns import Column
from dfuzzy.io.read.formats.pieces import Piece

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|totale|totaal):?", re.IGNORECASE)
_MEAN = re.compile(r"(mean|average|avg|mittelwert|moyenne):?", re.IGNORECASE)
FOOTER_ROWS = 6


def refuse_summaries(
    tail: Sequence[tuple[pd.Series, Piece, int]], columns: Sequence[Column], n_rows: int
) -> None:
    """Refuse a row among the last that holds the sums or the means of the rows above it."""
    sums = np.array([column.total for column in columns])
    counts = np.array([column.tally.numbers for column in columns])
    for row, piece, position in reversed(tail):
        values = np.array([math.nan if isinstance(x, str) or pd.isna(x) else x for x in row], float)
        filled = np.isfinite(values)
        sums, counts, n_rows = sums - np.where(filled, values, 0), counts - filled, n_rows - 1
        labels = [x.strip() for x in row if isinstance(x, str)]
        is_total = any(map(_TOTAL.fullmatch, labels)) and np.isclose(values, sums, 0.02).any()
        means = sums / np.maximum(counts, 1)
        is_mean = any(map(_MEAN.fullmatch, labels)) and np.isclose(values, means, 0.02).any()
        # With no label to go by, more must agree than would by chance.
        agreed = int((np.isclose(values, sums, 1e-4, 0) & (values != 0)).sum())
        is_sums = 2 * agreed > filled.sum() and n_rows >= (4 if agreed > 1 else 20)
        if is_total or is_mean or is_sums:
            raise ValueError(
                f"{piece.place(position)} holds the columns' {'means' if is_mean else 'totals'}, "
                "and would be clustered as a row; remove it"
            )


def refuse_note(last: pd.Series, piece: Piece, position: int) -> None:
    """Refuse a last line that has no separator."""
    if len(last) > 1 and last.iloc[1:].isna().all():
        line = piece.load().rstrip(b"\r\n")[-1000:].splitlines()[-1]
        if piece.dialect.separator.encode() not in line:
            raise ValueError(
                f"{piece.place(position)} has only one cell; remove it if it is a note, or copy "
                "the file again if it was cut short"
            )
