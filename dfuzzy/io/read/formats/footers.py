"""Lines below a text table that would pass for rows."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from dfuzzy.io.read.formats.pieces import Piece

_SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt|totale|totaal|mean|average|avg|mittelwert|moyenne"
    r"|median|min|minimum|maximum|count|variance|std|std?\.? ?dev\.?|standard deviation)"
    r" ?(\(.*\))?:?",
    re.IGNORECASE,
)
_FOOTER_ROWS = 10


def refuse_footer(tail: Sequence[tuple[Piece, pd.DataFrame]], totals: Sequence[float]) -> None:
    """Refuse a summary or a note among the last rows, given with the sums of all rows."""
    places = [(piece, k) for piece, rows in tail for k in rows.index - 1]
    text = (rows.select_dtypes("string").to_numpy(object) for _, rows in tail)
    labels = [{x.strip() for x in row if isinstance(x, str)} for part in text for row in part]
    counts = Counter(label for row in labels for label in row)  # a category recurs
    for (piece, k), row in list(zip(places, labels, strict=True))[-_FOOTER_ROWS:]:
        if found := [x for x in row if counts[x] == 1 and _SUMMARY.fullmatch(x)]:
            raise ValueError(
                f"{piece.place(k)} is labelled {found[0]!r}, and would be clustered as a row; "
                "remove it, or give it another label if it is one"
            )
    (piece, k), last = places[-1], tail[-1][1].iloc[-1]
    values = np.array([np.nan if pd.isna(x) or isinstance(x, str) else x for x in last], float)
    agreed = (np.isclose(2 * values, totals, 5e-5, 0) & (values != 0)).sum()
    if 2 * agreed > np.isfinite(values).sum() and len(places) > (4 if agreed > 1 else 20):
        raise ValueError(f"{piece.place(k)} holds the columns' totals, and is no row; remove it")
    if len(last) > 1 and last.iloc[1:].isna().all():
        line = piece.load().rstrip(b"\r\n")[-1000:].splitlines()[-1]
        if piece.dialect.separator.encode() not in line:
            raise ValueError(
                f"{piece.place(k)} has only one cell; remove it if it is a note, or copy the file "
                "again if it was cut short"
            )
