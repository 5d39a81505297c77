"""CSV and TSV. One pass counts the rows and finds what each column holds; pandas parses."""

import codecs
import contextlib
import functools
import gzip
import math
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import dask
import pandas as pd

from dfuzzy.data.dataframes import cells
from dfuzzy.data.dataframes.parts import SAMPLE_ROWS, FileTable
from dfuzzy.data.formats import pieces
from dfuzzy.data.formats.dialect import Dialect, find_dialect
from dfuzzy.data.formats.pieces import Piece
from dfuzzy.data.request import listing
from dfuzzy.data.storage import paths
from dfuzzy.data.storage.paths import File
from dfuzzy.data.storage.redaction import redacting

_HEAD_BYTES = 4 * 2**20
_GZIP_RATIO = 4  # as is usual for numbers
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|totale|totaal):?", re.IGNORECASE)
_UNNAMED_INDEX = "index"


def open_delimited(files: Sequence[File]) -> pd.DataFrame | FileTable:
    """A DataFrame if the files are small, and else a lazy table."""
    is_small = sum(_unpacked_size(file) for file in files) <= paths.SMALL_BYTES
    table = FileTable([file.url for file in files], functools.partial(_survey, files, is_small))
    # A gzipped file may hold far more than its size suggests.
    if is_small and sum(table.lengths) * table.meta.shape[1] <= paths.SMALL_BYTES // 2:
        return table.compute()
    return table


def _unpacked_size(file: File) -> int:
    return file.size * (_GZIP_RATIO if file.is_gzipped else 1)


@dataclass(frozen=True)
class _Column:
    """What some rows of a column hold."""

    tally: cells.Tally = field(default_factory=cells.Tally)
    kinds: frozenset[str] = frozenset()  # as NumPy names them
    has_gaps: bool = False
    total: float = 0.0
    stray: tuple[str, Piece, int] | None = None  # the first cell that is no number, and its row

    def __add__(self, other: "_Column") -> "_Column":
        return _Column(
            self.tally + other.tally,
            self.kinds | other.kinds,
            self.has_gaps or other.has_gaps,
            self.total + other.total,
            self.stray or other.stray,
        )

    @property
    def dtype(self) -> str:
        if self.kinds == {"b"}:
            return "boolean" if self.has_gaps else "bool"
        if self.stray or not self.tally.is_numbers:
            return "string"
        if self.kinds == {"i"}:
            return "Int64" if self.has_gaps else "int64"
        return "float64"


@dataclass(frozen=True)
class _Scan:
    """What one file holds."""

    names: list[str]
    pieces: list[tuple[Piece, int]]  # with their numbers of rows
    columns: dict[str, _Column]


@dataclass(frozen=True, repr=False)
class _Part:
    piece: Piece
    n_rows: int
    fields: Mapping[str, int]
    dtypes: Mapping[str, str]

    def read(self, columns: Sequence[str]) -> pd.DataFrame:
        text = {self.fields[name] for name in columns if self.dtypes[name] == "string"}
        only = [self.fields[name] for name in columns] or [0]
        with _named_failures(self.piece.file):
            rows = self.piece.parse(self.piece.load(), text, only)
        if len(rows) != self.n_rows:
            raise ValueError(f"{self.piece.file.name} changed while it was read; start again")
        return pd.DataFrame({name: self._typed(rows, name) for name in columns}, rows.index)

    def _typed(self, rows: pd.DataFrame, name: str) -> pd.Series:
        column, dtype = rows[self.fields[name]], self.dtypes[name]
        if dtype == "string":
            return column.str.strip()
        if not cells.is_number_type(column.dtype):
            column = cells.parse_numbers(column, self.piece.dialect.decimal)[0]
        return column.astype(dtype)


def _survey(files: Sequence[File], is_small: bool) -> tuple[pd.DataFrame, list[_Part]]:
    # Gzip can only be read from its start, which for many pieces would take quadratic time.
    plain = [_unpacked(f) if f.is_gzipped and f.size > pieces.PIECE_BYTES else f for f in files]
    if is_small or len(files) == 1:
        scans = [_scan(file) for file in plain]
    else:
        scans = dask.compute(*(dask.delayed(functools.partial(_scan, f))() for f in plain))
    scans = [scan for scan in scans if scan.pieces]
    if not scans:
        raise ValueError(f"{files[0].name} has a header but no rows; export it again")
    columns = scans[0].columns
    for scan in scans[1:]:
        if odd := columns.keys() ^ scan.columns.keys():
            raise ValueError(
                f"only one of {scans[0].pieces[0][0].file.name} and {scan.pieces[0][0].file.name} "
                f"has the column {listing(sorted(odd))}; the files must have the same columns"
            )
        columns = {name: column + scan.columns[name] for name, column in columns.items()}
    dtypes = {name: column.dtype for name, column in columns.items()}
    parts = []
    for scan in scans:
        fields = {name: position for position, name in enumerate(scan.names)}
        parts += [_Part(piece, n, fields, dtypes) for piece, n in scan.pieces]
    meta = parts[0].read(list(columns)).head(SAMPLE_ROWS).reset_index(drop=True)
    text = [n for n, c in columns.items() if dtypes[n] == "string" and not c.tally.is_numbers]
    if not parts[0].piece.dialect.header[0] and scans[0].names[0] in columns:
        text.append(scans[0].names[0])  # row names or numbers, as pandas and R write them
    strays = {
        name: [column.stray[0], column.stray[1].place(column.stray[2])]
        for name, column in columns.items()
        if column.stray and column.kinds != {"b"}
    }
    meta.attrs[cells.NOTES] = {"sources": [f.url for f in files], "text": text, "strays": strays}
    return meta, parts


def _unpacked(file: File) -> File:
    with _named_failures(file):
        return file.local()


@contextlib.contextmanager
def _named_failures(file: File) -> Iterator[None]:
    try:
        with redacting():
            yield
    except UnicodeDecodeError as error:
        raise ValueError(f'{file.name} is not UTF-8 text; save it again as "CSV UTF-8"') from error
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{file.name} is no whole gzip file ({error}); copy it again") from error


def _scan(file: File) -> _Scan:
    with _named_failures(file):
        dialect, start = _read_head(file)
        found, columns, last = [], [_Column()] * len(dialect.header), None
        for piece, data in pieces.cut(file, dialect, start):
            if len(rows := piece.parse(data)):
                found.append((piece, len(rows)))
                judged, last = _judge(piece, data, rows), rows.iloc[-1]
                columns = [a + b for a, b in zip(columns, judged, strict=True)]
    if last is not None:
        _refuse_footer(last, columns, *found[-1])
    names = _names(dialect.header)
    named = zip(names, dialect.header, columns, strict=True)
    return _Scan(names, found, {name: c for name, given, c in named if given or c.kinds})


def _read_head(file: File) -> tuple[Dialect, int]:
    """The file's dialect, and the byte at which its rows start."""
    with file.open() as stream:
        head = stream.read(_HEAD_BYTES)
    lines = head.splitlines(keepends=True)
    if len(head) == _HEAD_BYTES and len(lines) > 1:
        lines.pop()
    dialect = find_dialect(b"".join(lines).decode("utf-8-sig"), file.name)
    mark = len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8)
    return dialect, max(sum(map(len, lines[: dialect.skipped_lines])), mark)


def _names(header: Sequence[str]) -> list[str]:
    """Distinct names. A repeated one is numbered, as pandas does it."""
    names: dict[str, None] = {}
    for position, given in enumerate(header):
        name = stem = given or (f"column_{position + 1}" if position else _UNNAMED_INDEX)
        count = 0
        while name in names:
            name = f"{stem}.{(count := count + 1)}"
        names[name] = None
    return list(names)


def _judge(piece: Piece, data: bytes, rows: pd.DataFrame) -> list[_Column]:
    judged = [_judge_column(piece, column) for _, column in rows.items()]
    whole = [k for k, column in enumerate(judged) if column.kinds == {"i"}]
    zeros = rb'0(?<![^%b\r\n "]0)[0-9]' % re.escape(piece.dialect.separator).encode()
    if whole and re.search(zeros, data):  # parsing has dropped any leading zeros
        written = piece.parse(data, whole, whole)
        for k in whole:
            judged[k] = replace(judged[k], tally=cells.tally(written[k]))
    return judged


def _judge_column(piece: Piece, column: pd.Series) -> _Column:
    tally, stray = None, None
    if column.dtype.kind not in "iuf" and column.notna().any():
        tally = cells.tally(column)
        for rows in (column.head(SAMPLE_ROWS), column):  # most text shows itself at once
            numbers, stray = cells.parse_numbers(rows, piece.dialect.decimal)
            if stray is not None:
                cell = str(column.iloc[stray]).strip(), piece, stray
                return _Column(tally, frozenset(column.dtype.kind), column.hasnans, 0.0, cell)
        column = numbers
    if not (count := int(column.count())):
        return _Column(has_gaps=True)
    kinds, total = frozenset(column.dtype.kind), float(column.astype("Float64").sum())
    if kinds == {"u"}:  # too long for any measurement, and for int64
        tally = cells.Tally(count, 0, count)
    return _Column(tally or cells.Tally(count), kinds, count < len(column), total)


def _refuse_footer(last: pd.Series, columns: Sequence[_Column], piece: Piece, n_rows: int) -> None:
    values: list[Any] = [value if pd.notna(value) else "" for value in last]
    is_sum = any(
        not isinstance(value, str) and math.isclose(2 * value, column.total, rel_tol=0.01)
        for value, column in zip(values, columns, strict=True)
    )
    if is_sum and any(_TOTAL.fullmatch(str(value).strip()) for value in values):
        raise ValueError(
            f"{piece.place(n_rows - 1)} holds the columns' totals, and would be clustered as a "
            "row; remove it"
        )
    if len(values) > 1 and last.iloc[1:].isna().all():
        line = piece.load().rstrip(b"\r\n")[-1000:].splitlines()[-1]
        if piece.dialect.separator.encode() not in line:
            raise ValueError(
                f"{piece.place(n_rows - 1)} has only one cell; remove it if it is a note, or copy "
                "the file again if it was cut short"
            )
