"""What the columns of a text table hold, judged a piece at a time."""

import math
import re
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from dfuzzy.io.dataframes import cells
from dfuzzy.io.dataframes.parts import SAMPLE_ROWS
from dfuzzy.io.read.formats.pieces import Piece

_Cell = tuple[str | float, Piece, int]  # a value, and its row in a piece


@dataclass(frozen=True)
class Column:
    """What some rows of a column hold."""

    tally: cells.Tally = field(default_factory=cells.Tally)
    kinds: frozenset[str] = frozenset()  # as NumPy names them
    has_gaps: bool = False
    total: float = 0.0
    stray: _Cell | None = None  # the first cell that is no number
    infinite: _Cell | None = None
    code: _Cell | None = None

    def __add__(self, other: "Column") -> "Column":
        return Column(
            self.tally + other.tally,
            self.kinds | other.kinds,
            self.has_gaps or other.has_gaps,
            self.total + other.total,
            self.stray or other.stray,
            self.infinite or other.infinite,
            self.code or other.code,
        )

    def settled(self) -> "Column":
        """Once all rows are seen, with a lone code among whole numbers as its stray."""
        code = self.code if self.tally.is_numbers and self.tally.shortest else None
        return replace(self, stray=self.stray or code)

    @property
    def dtype(self) -> str:
        if self.kinds == {"b"}:
            return "boolean" if self.has_gaps else "bool"
        if self.stray or not self.tally.is_numbers:
            return "string"
        if self.kinds == {"i"}:
            return "Int64" if self.has_gaps else "int64"
        return "float64"


def judge(piece: Piece, data: bytes, rows: pd.DataFrame) -> list[Column]:
    """What each column holds in a piece, given its bytes and its parsed rows."""
    judged = [_judge_column(piece, column) for _, column in rows.items()]
    zeros = rb'0(?<![^%b\r\n "]0)[0-9]' % re.escape(piece.dialect.separator).encode()
    unsure = {"u"}  # parsing hides long runs of digits, and leading zeros
    if any(column.kinds == {"i"} for column in judged) and re.search(zeros, data):
        unsure.add("i")
    if again := [k for k, c in enumerate(judged) if c.kinds & unsure or c.tally.codes]:
        for k, column in piece.parse(data, again, again).items():
            text = piece.dialect.notation.filled(column)
            code = _first(text, text.str.fullmatch(cells.CODE), piece)
            judged[k] = replace(judged[k], tally=cells.tally(text), code=code)
    return judged


def _first(column: pd.Series, wanted: pd.Series, piece: Piece) -> _Cell | None:
    found = np.flatnonzero(wanted.to_numpy(bool, na_value=False))
    return (column.iloc[found[0]], piece, int(found[0])) if len(found) else None


def _judge_column(piece: Piece, column: pd.Series) -> Column:
    tally, stray = None, None
    if column.dtype.kind not in "iuf" and column.notna().any():
        tally = cells.tally(column, piece.dialect.notation)
        for rows in (column.head(SAMPLE_ROWS), column):  # most text shows itself at once
            numbers, stray = cells.parse_numbers(rows, piece.dialect.notation)
            if stray is not None:
                cell = str(column.iloc[stray]).strip(), piece, stray
                return Column(tally, frozenset(column.dtype.kind), column.hasnans, 0.0, cell)
        column = numbers
    if not (count := int(column.count())):
        return Column(has_gaps=True)
    kind, values = column.dtype.kind, column.astype("Float64")
    infinite = _first(values, values.abs() == math.inf, piece)
    digits = len(str(column.abs().min())) if kind == "i" else 0
    return Column(
        tally or cells.Tally(count, shortest=digits),
        frozenset(kind),
        count < len(column),
        math.nan if infinite else float(values.sum()),
        infinite=infinite,
    )
