"""Telling a table's numbers from its text, and turning columns into arrays."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

GAPS = ("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "-nan", "NULL", "null", "None")
# Looser than what is read, so that a column of "1,200" or "$5" is refused and not taken for text.
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
NUMBER = (
    "[-+\N{MINUS SIGN}(]?[$€£]? ?"
    f"(?:[0-9]+(?:[,.'{_SPACES}][0-9]{{3}})*(?:[.,][0-9]*)?|[.,][0-9]+)"
    f"(?:[eE][-+]?[0-9]+)?[{_SPACES}]?[-%$€£)]?"
)
# In `DataFrame.attrs`, what a reader knows: `sources`, the columns that are `text` whatever they
# look like, `strays`, the value and place of each column's first cell that is no number, and
# `has_own_index`, if the file stores an index of integers other than the rows' numbers. `renamed`
# gives the name in the file of each column that was numbered because that name is repeated, and
# `gapless` the columns of lists that have no nulls.
NOTES = "dfuzzy"
CODE = r"0[0-9]+|[0-9]{20,}"  # padded, as postcodes are, or too long for any measurement
# What stands in for a number: "-", "<LOD", "n.d.", "#DIV/0!".
_STAND_IN = (
    "[-\N{EN DASH}\N{EM DASH}.?*/_]+|[<>≤≥].{1,9}|#[a-z/0]+[!?]|[-+]?inf"
    r"|n[./]?[ad]\.?|bdl|b?lo[dq]|missing"
)


@dataclass(frozen=True)
class Notation:
    """How numbers and gaps are written."""

    decimal: str = "."
    thousands: str | None = None
    gaps: tuple[str, ...] = GAPS

    def filled(self, column: pd.Series) -> pd.Series:
        """A column as trimmed text, with NA for each way to write a gap."""
        text = column.astype("string").str.strip()
        return text.mask(text.isin(self.gaps))

    def plain(self, text: pd.Series) -> pd.Series:
        """Numbers with a decimal point and no thousands separator. A stray point spoils one."""
        if self.thousands:
            # pandas drops the mark wherever it stands, and would read 1.2.2020 as a number.
            mark = f"[{_SPACES}]" if self.thousands == " " else re.escape(self.thousands)
            groups = f"[-+]?[0-9]{{1,3}}(?:{mark}[0-9]{{3}})+(?:{re.escape(self.decimal)}[0-9]*)?"
            is_grouped = text.str.fullmatch(groups).fillna(False)
            text = text.mask(is_grouped, text.str.replace(mark, "", regex=True))
        if self.decimal == ".":
            return text
        return text.str.replace(".", "?", regex=False).str.replace(self.decimal, ".", regex=False)


_USUAL = Notation()


@dataclass(frozen=True)
class Tally:
    """What the filled cells of a column look like."""

    numbers: int = 0
    words: int = 0  # other than stand-ins for numbers
    spellings: frozenset[str] = frozenset()  # enough of the words to tell whether they differ
    codes: int = 0  # among the numbers
    shortest: float = math.inf  # of the numbers, in digits; 0 if one has a fraction
    shortest_code: float = math.inf

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.numbers + other.numbers,
            self.words + other.words,
            self.spellings | other.spellings,
            self.codes + other.codes,
            min(self.shortest, other.shortest),
            min(self.shortest_code, other.shortest_code),
        )

    @property
    def is_numbers(self) -> bool:
        """Whether the column is meant to hold numbers, stray words or not."""
        is_padded = self.shortest == self.shortest_code and (self.codes > 1 or self.numbers < 20)
        if self.shortest and (is_padded or 2 * self.codes >= self.numbers):
            return False
        return self.numbers >= max(self.words, 1) or self.numbers > len(self.spellings) == 1


def is_number_type(dtype: Any) -> bool:
    """Whether a column of this type holds real numbers or booleans."""
    return dtype.kind in "biuf" or (types.is_numeric_dtype(dtype) and dtype.kind != "c")


def is_text_type(dtype: Any) -> bool:
    """Whether a column of this type holds strings, or any objects."""
    return bool(types.is_string_dtype(dtype))


def _is_binary(column: pd.Series | pd.Index) -> bool:
    return bool(types.infer_dtype(column) == "bytes")


def as_text(column: pd.Series | pd.Index) -> pd.Series | pd.Index:
    """A column as strings, with bytes in hexadecimal."""
    if _is_binary(column):
        column = column.astype(object).map(bytes.hex, na_action="ignore")
    return column.astype("string")


def count_numbers(cells: Iterable[str]) -> int:
    """How many cells are meant as numbers, in whatever notation."""
    return sum(map(bool, map(re.compile(NUMBER).fullmatch, cells)))


def tally(column: pd.Series, notation: Notation = _USUAL) -> Tally:
    """Count the numbers and the words in a column of text."""
    if _is_binary(column):
        return Tally()
    text = notation.filled(column).dropna()
    is_number = text.str.fullmatch(NUMBER)
    numbers, others = text[is_number], text[~is_number]
    words = others[~others.str.fullmatch(_STAND_IN, case=False)]
    digits = numbers.str.len().mask(numbers.str.contains("[.,eE]"), 0).to_numpy(float)
    codes = digits[numbers.str.fullmatch(CODE).to_numpy(bool)]
    shortest = (x.min(initial=math.inf) for x in (digits, codes))
    return Tally(len(numbers), len(words), frozenset(words.unique()[:2]), len(codes), *shortest)


def parse_numbers(column: pd.Series, notation: Notation = _USUAL) -> tuple[pd.Series, int | None]:
    """A column of text as numbers, and the position of the first cell that is none."""
    text = notation.filled(column)
    numbers = pd.to_numeric(notation.plain(text), errors="coerce")
    stray = np.flatnonzero(numbers.isna().to_numpy() & text.notna().to_numpy())
    return numbers, int(stray[0]) if len(stray) else None


def stray_error(value: Any, column: Any, place: str) -> ValueError:
    """The error for a cell that should hold a number."""
    text = str(value)
    fault = "is not a plain number; correct the cell, list it in na_values if it marks a gap"
    if re.fullmatch(f"[-+]?[0-9]+(?:[,.'{_SPACES}][0-9]+)+", text):
        fault = 'may have a thousands separator; give the marks, as in thousands="." or decimal="."'
    elif re.fullmatch(CODE, text):
        fault = "looks like a code, in a column of numbers; correct the cell"
    return ValueError(
        f"{place}, column {str(column)!r}: {text[:60]!r} {fault}, or leave the column out"
    )


def matrix_dtype(dtypes: Any) -> np.dtype:
    """The type that holds all of these columns, and NaN if any of them can have gaps."""
    plain = []
    for dtype in set(dtypes):
        if not isinstance(dtype, np.dtype) or dtype.kind not in "biuf":
            dtype = np.float32 if getattr(dtype, "numpy_dtype", None) == "f4" else np.float64
        plain.append(dtype)
    return np.result_type(*plain)


def as_matrix(rows: pd.DataFrame, dtype: np.dtype, source: str = "") -> np.ndarray:
    """Columns as (rows, columns). Those of one NumPy type are not copied."""
    if all(isinstance(own, np.dtype) and own.kind in "biuf" for own in set(rows.dtypes)):
        return np.asarray(rows.to_numpy(dtype))
    matrix = np.empty(rows.shape, dtype, order="F")
    for position, (name, column) in enumerate(rows.items()):
        if not is_number_type(column.dtype):
            numbers, stray = parse_numbers(column)
            if stray is not None:
                place = f"{source}{', ' * bool(source)}row {column.index[stray]}"
                raise stray_error(column.iloc[stray], name, place)
            column = numbers
        matrix[:, position] = column.to_numpy(dtype, na_value=np.nan)
    return matrix


def array_dtype(sample: pd.Series) -> Any:
    """The NumPy type in which zarr and NetCDF can hold a column that begins like this."""
    dtype = sample.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return dtype
    if dtype.kind == "M":
        return np.dtype("datetime64[us]")
    too_long = dtype.kind in "iu" and (sample.dropna().abs() > 2**53).any()
    return np.dtype(float) if is_number_type(dtype) and not too_long else np.dtypes.StringDType()


def as_array(column: pd.Series, dtype: Any) -> np.ndarray:
    """A column in its `array_dtype`. Times are in UTC, and missing text is empty."""
    if dtype.kind == "T":
        return np.array(as_text(column).to_numpy(object, na_value=""), dtype)
    if dtype.kind == "M" and not isinstance(column.dtype, np.dtype):
        column = pd.to_datetime(column.astype(object), utc=True).dt.tz_localize(None)
    gaps = {"na_value": np.nan} if dtype.kind == "f" else {}
    return np.asarray(column.to_numpy(dtype, **gaps))
