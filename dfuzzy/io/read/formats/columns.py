"""What the columns of a text table hold, judged a piece at a time."""

import math
import re
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from dfuzzy.io.dataframes import cells
from dfuzzy.io.dataframes.parts import SAMPLE_ROWS
from dfuzzy.io.read.formats.dialect import Dialect
from dfuzzy.io.read.formats.pieces import Piece

# In a file with semicolons, a number whose point cannot be a thousands separator.
_DECIMAL_POINT = re.compile(
    rb'(?<![^;\r\n "])(?!%b(?![0-9eE]))[-+]?[0-9]*\.[0-9]+(?:[eE][-+]?[0-9]+)? *"?(?![^;\r\n])'
    % cells.GROUPED.encode()
)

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
    grouped: _Cell | None = None  # the first whose point may be a thousands separator

    def __add__(self, other: "Column") -> "Column":
        return Column(
            self.tally + other.tally,
            self.kinds | other.kinds,
            self.has_gaps or other.has_gaps,
            self.total + other.total,
            self.stray or other.stray,
            self.infinite or other.infinite,
            self.code or other.code,
            self.grouped or other.grouped,
        )

    def settled(self, has_decimal_point: bool) -> "Column":
        """Once all rows are seen, with a cell that can be read in two ways as its stray."""
        code = self.code if self.tally.is_numbers and self.tally.shortest else None
        grouped = None if has_decimal_point else self.grouped
        return replace(self, stray=self.stray or code or grouped)

    @property
    def dtype(self) -> str:
        if self.kinds == {"b"}:
            return "boolean" if self.has_gaps else "bool"
        if self.stray or not self.tally.is_numbers:
            return "string"
        if self.kinds == {"i"}:
            return "Int64" if self.has_gaps else "int64"
        return "float64"


def points_are_decimal(dialect: Dialect, data: bytes) -> bool:
    """Whether the dialect or some cell rules out points as thousands separators."""
    if dialect.separator != ";" or dialect.decimal != ".":
        return True
    return b"." in data and bool(_DECIMAL_POINT.search(data))


def judge(piece: Piece, data: bytes, rows: pd.DataFrame, has_decimal_point: bool) -> list[Column]:
    """What each column holds in a piece, given its bytes and its parsed rows."""
    judged = [_judge_column(piece, column) for _, column in rows.items()]
    zeros = rb'0(?<![^%b\r\n "]0)[0-9]' % re.escape(piece.dialect.separator).encode()
    # Parsing hides leading zeros, long runs of digits, and how many digits follow a point.
    unsure = {"u"} if has_decimal_point else {"u", "f"}
    if any(column.kinds == {"i"} for column in judged) and re.search(zeros, data):
        unsure.add("i")
    if again := [k for k, c in enumerate(judged) if c.kinds & unsure or c.tally.codes]:
        for k, column in piece.parse(data, again, again).items():
            text = cells.filled_text(column)
            judged[k] = replace(
                judged[k],
                tally=cells.tally(text),
                code=_first(text, text.str.fullmatch(cells.CODE), piece),
                grouped=_first(text, text.str.fullmatch(cells.GROUPED), piece),
            )
    return judged


def _first(column: pd.Series, wanted: pd.Series, piece: Piece) -> _Cell | None:
    found = np.flatnonzero(wanted.to_numpy(bool, na_value=False))
    return (column.iloc[found[0]], piece, int(found[0])) if len(found) else None


def _judge_column(piece: Piece, column: pd.Series) -> Column:
    tally, stray = None, None
    if column.dtype.kind not in "iuf" and column.notna().any():
        tally = cells.tally(column)
        for rows in (column.head(SAMPLE_ROWS), column):  # most text shows itself at once
            numbers, stray = cells.parse_numbers(rows, piece.dialect.decimal)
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
