"""Columns of whole numbers that identify the rows, and measure nothing."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dfuzzy.io.dataframes import cells

FEWEST_ROWS = 10  # in fewer, measurements may follow one another by chance
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")  # CustomerID has two, and lipid one
_ROW_NAMES = "Unnamed: 0"  # pandas' name for a first column without one


def may_be_integers(dtype: Any) -> bool:
    """Whether a column of this type can count rows."""
    return dtype.kind in "iu" or cells.is_text_type(dtype)


def _parsed(column: pd.Series) -> pd.Series:
    """The filled cells as numbers, with NaN for words."""
    column = column.dropna()
    if cells.is_number_type(column.dtype):
        return column
    return pd.to_numeric(cells.as_text(column).astype(object), errors="coerce")


def is_whole(sample: pd.Series) -> bool:
    """Whether none of a column's numbers has a fraction. Gaps make floats of pandas' integers."""
    numbers = _parsed(sample).dropna().to_numpy(float)
    return bool((numbers == numbers.round()).all())


def has_id_name(name: Any) -> bool:
    """Whether a word of a name is "id"."""
    words = {word.lower() for word in _WORD.findall(str(name))}
    return bool(words & {"id", "identifier"}) or name == _ROW_NAMES


def may_count(sample: pd.DataFrame, n_rows: int) -> np.ndarray:
    """For each column, whether these rows allow that it counts all `n_rows`."""
    if not all(dtype.kind in "iu" for dtype in set(sample.dtypes)):
        sample = sample.reset_index(drop=True).apply(_parsed).reindex(range(len(sample)))
    ordered = np.sort(sample.to_numpy(float, na_value=np.nan), axis=0)
    is_distinct = (np.diff(ordered, axis=0) > 0).all(axis=0)
    return np.asarray(is_distinct & (np.ptp(ordered, axis=0) < n_rows))


@dataclass(frozen=True)
class Span:
    """What shows whether integers are consecutive, in any order, without keeping them."""

    count: int = 0
    low: float = np.inf
    high: float = -np.inf
    squares: int = 0  # their sum, modulo 2**64

    @classmethod
    def of(cls, column: pd.Series) -> "Span":
        """The span of a column's filled cells; an empty one unless they are integers."""
        if _parsed(column.head(FEWEST_ROWS)).dtype.kind == "f":  # most text shows itself at once
            return cls()
        if (column := _parsed(column)).dtype.kind == "f" or not len(column):
            return cls()
        values = column.to_numpy(np.int64)
        return cls(len(values), int(values.min()), int(values.max()), int(values @ values))

    def __add__(self, other: "Span") -> "Span":
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Span(self.count + other.count, low, high, self.squares + other.squares)

    def counts(self, n_rows: int) -> bool:
        """Whether each of `n_rows` consecutive numbers occurs once."""
        if not n_rows == self.count == self.high - self.low + 1:
            return False
        below, all_ = (n * (n + 1) * (2 * n + 1) // 6 for n in (int(self.low) - 1, int(self.high)))
        return (all_ - below - self.squares) % 2**64 == 0
