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
import numpy as np
import pandas as pd

from dfuzzy.data.dataframes import cells
from dfuzzy.data.dataframes.parts import SAMPLE_ROWS, FileTable, TextNotes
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
_MEAN = re.compile(r"(mean|average|avg|mittelwert|moyenne):?", re.IGNORECASE)
_FOOTER_ROWS = 6
# In a file with semicolons, a number whose point cannot be a thousands separator.
_DECIMAL_POINT = re.compile(
    rb'(?<![^;\r\n "])(?!%b(?![0-9eE]))[-+]?[0-9]*\.[0-9]+(?:[eE][-+]?[0-9]+)? *"?(?![^;\r\n])'
    % cells.GROUPED.encode()
)
_UNNAMED_INDEX = "index"
_DIGITS = "digits"  # in place of a dtype: numbers as written, but with a decimal point

_Cell = tuple[str | float, Piece, int]  # a value, and its row in a piece


def open_delimited(files: Sequence[File]) -> pd.DataFrame | FileTable:
    """A DataFrame if the files are small, and else a lazy table."""
    is_small = sum(_unpacked_size(file) for file in files) <= paths.SMALL_BYTES
    sources = [file.url for file in files]
    if not is_small:
        return FileTable(sources, functools.partial(_survey, files, is_small))
    meta, parts = _survey(files, is_small)
    # A gzipped file may hold far more than its size suggests.
    if sum(part.n_rows for part in parts) * meta.shape[1] > paths.SMALL_BYTES // 2:
        return FileTable(sources, lambda: (meta, parts))
    parts = [replace(part, data=part.piece.load()) for part in parts]
    meta.attrs[cells.NOTES].as_written = functools.partial(_as_written, parts)
    return FileTable(sources, lambda: (meta, parts)).compute()


def _unpacked_size(file: File) -> int:
    return file.size * (_GZIP_RATIO if file.is_gzipped else 1)


@dataclass(frozen=True)
class _Column:
    """What some rows of a column hold."""

    tally: cells.Tally = field(default_factory=cells.Tally)
    kinds: frozenset[str] = frozenset()  # as NumPy names them
    has_gaps: bool = False
    total: float = 0.0
    stray: _Cell | None = None  # the first cell that is no number
    infinite: _Cell | None = None
    code: _Cell | None = None
    grouped: _Cell | None = None  # the first whose point may be a thousands separator
    has_whole: bool = False  # known only where no point is clearly decimal

    def __add__(self, other: "_Column") -> "_Column":
        return _Column(
            self.tally + other.tally,
            self.kinds | other.kinds,
            self.has_gaps or other.has_gaps,
            self.total + other.total,
            self.stray or other.stray,
            self.infinite or other.infinite,
            self.code or other.code,
            self.grouped or other.grouped,
            self.has_whole or other.has_whole,
        )

    def settled(self, has_decimal_point: bool) -> "_Column":
        """Once all rows are seen, with a cell that can be read in two ways as its stray."""
        code = self.code if self.tally.is_numbers and self.tally.shortest else None
        grouped = self.grouped if self.has_whole and not has_decimal_point else None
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


@dataclass(frozen=True)
class _Scan:
    """What one file holds."""

    names: list[str]
    pieces: list[tuple[Piece, int]]  # with their numbers of rows
    columns: dict[str, _Column]
    with_empty_rows: list[tuple[Piece, int]]  # the pieces, if those above the last row count
    has_decimal_point: bool


@dataclass(frozen=True, repr=False)
class _Part:
    piece: Piece
    n_rows: int
    fields: Mapping[str, int]
    dtypes: Mapping[str, str]
    data: bytes = b""  # of a table in memory, which must not depend on its file

    def read(self, columns: Sequence[str]) -> pd.DataFrame:
        text = {self.fields[name] for name in columns if self.dtypes[name] in ("string", _DIGITS)}
        only = [self.fields[name] for name in columns] or [0]
        with _named_failures(self.piece.file):
            rows = self.piece.parse(self.data or self.piece.load(), text, only)
        if len(rows) != self.n_rows:
            raise ValueError(f"{self.piece.file.name} changed while it was read; start again")
        return pd.DataFrame({name: self._typed(rows, name) for name in columns}, rows.index)

    def with_text(self, names: Sequence[str]) -> "_Part":
        return replace(self, dtypes={**self.dtypes, **dict.fromkeys(names, _DIGITS)})

    def changed(self, names: Sequence[str]) -> list[str]:
        """The columns whose numbers would not give their text back."""
        numbers, texts = self.read(names), self.with_text(names).read(names)
        return [name for name in names if (numbers[name].astype("string") != texts[name]).any()]

    def _typed(self, rows: pd.DataFrame, name: str) -> pd.Series:
        column, dtype = rows[self.fields[name]], self.dtypes[name]
        if dtype == "string":
            return column.str.strip()
        if dtype == _DIGITS:
            return cells.filled_text(column).str.replace(self.piece.dialect.decimal, ".")
        if not cells.is_number_type(column.dtype):
            column = cells.parse_numbers(column, self.piece.dialect.decimal)[0]
        return column.astype(dtype)


def _as_written(parts: Sequence[_Part], rows: Any, names: Sequence[str]) -> Any:
    """Carried columns are read again, as text, so that the features need only be parsed."""
    names = [n for n in names if parts[0].dtypes.get(n, "").lower() in ("int64", "float64")]
    if not names:
        return rows
    is_lazy = isinstance(rows, FileTable)
    checks = (dask.delayed(functools.partial(part.changed, names))() for part in parts)
    found = dask.compute(*checks) if is_lazy else [part.changed(names) for part in parts]
    if not (names := sorted(set().union(*found))):
        return rows
    written = [part.with_text(names) for part in parts]
    if is_lazy:
        return FileTable(rows.sources, lambda: (_first_rows(written), written))
    numbers, text = (
        pd.concat([part.read(names) for part in x], ignore_index=True).reindex(rows.index)
        for x in (parts, written)
    )
    rows = rows.copy(deep=False)
    for name in names:
        if rows[name].equals(numbers[name]):  # it may have been edited since
            rows[name] = text[name]
    return rows


def _first_rows(parts: Sequence[_Part]) -> pd.DataFrame:
    return parts[0].read(list(parts[0].dtypes)).head(SAMPLE_ROWS).reset_index(drop=True)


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
    has_decimal_point = any(scan.has_decimal_point for scan in scans)
    columns = {name: column.settled(has_decimal_point) for name, column in columns.items()}
    text = [n for n, c in columns.items() if c.dtype == "string" and not c.tally.is_numbers]
    if not scans[0].pieces[0][0].dialect.header[0] and scans[0].names[0] in columns:
        text.append(scans[0].names[0])  # row names or numbers, as pandas and R write them
    has_empty_rows = any(p.keeps_empty_rows for scan in scans for p, _ in scan.with_empty_rows)
    if has_empty_rows and not any(columns[name].kinds for name in text):
        # Only its position identifies a row, so none may move.
        scans = [replace(scan, pieces=scan.with_empty_rows) for scan in scans]
        columns = {name: replace(column, has_gaps=True) for name, column in columns.items()}
    dtypes = {name: column.dtype for name, column in columns.items()}
    parts = []
    for scan in scans:
        fields = {name: position for position, name in enumerate(scan.names)}
        parts += [_Part(piece, n, fields, dtypes) for piece, n in scan.pieces]
    strays = {
        name: [cell[0], cell[1].place(cell[2])]
        for name, column in columns.items()
        if (cell := column.stray or column.infinite) and column.kinds != {"b"}
    }
    notes = TextNotes(sources=[file.url for file in files], text=text, strays=strays)
    notes.as_written = functools.partial(_as_written, parts)
    meta = _first_rows(parts)
    meta.attrs[cells.NOTES] = notes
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
        found, columns = [], [_Column()] * len(dialect.header)
        tail: list[tuple[pd.Series, Piece, int]] = []
        padded: list[tuple[Piece, int]] = []
        with_empty_rows = []
        has_decimal_point = dialect.separator != ";" or dialect.decimal != "."  # or no doubt
        for piece, data in pieces.cut(file, dialect, start):
            n_empty = piece.count_empty_rows(data)
            if n_rows := len(rows := piece.parse(data)):
                found.append((piece, n_rows))
                last = _with_empty_rows(piece.trimmed(data), data, n_rows) if n_empty else found[-1]
                with_empty_rows = [*padded, last]
                has_decimal_point = has_decimal_point or bool(
                    b"." in data and _DECIMAL_POINT.search(data)
                )
                judged = _judge(piece, data, rows, has_decimal_point)
                columns = [a + b for a, b in zip(columns, judged, strict=True)]
                ends = ((rows.iloc[k], piece, k) for k in range(n_rows)[-_FOOTER_ROWS:])
                tail = [*tail, *ends][-_FOOTER_ROWS:]
            if n_rows + n_empty:
                padded.append((replace(piece, keeps_empty_rows=n_empty > 0), n_rows + n_empty))
    if tail:
        _refuse_summaries(tail, columns, sum(n for _, n in found))
        _refuse_note(*tail[-1])
    names = _names(dialect.header)
    named = zip(names, dialect.header, columns, strict=True)
    kept = {name: c for name, given, c in named if given or c.kinds}
    return _Scan(names, found, kept, with_empty_rows, has_decimal_point)


def _with_empty_rows(piece: Piece, data: bytes, n_rows: int) -> tuple[Piece, int]:
    count = piece.count_empty_rows(data[: piece.length])
    return replace(piece, keeps_empty_rows=count > 0), n_rows + count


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


def _judge(piece: Piece, data: bytes, rows: pd.DataFrame, has_decimal_point: bool) -> list[_Column]:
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
                has_whole=bool(text.str.fullmatch("[-+]?[0-9]+").any()),
            )
    return judged


def _first(column: pd.Series, wanted: pd.Series, piece: Piece) -> _Cell | None:
    found = np.flatnonzero(wanted.to_numpy(bool, na_value=False))
    return (column.iloc[found[0]], piece, int(found[0])) if len(found) else None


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
    kind, values = column.dtype.kind, column.astype("Float64")
    infinite = _first(values, values.abs() == math.inf, piece)
    digits = len(str(column.abs().min())) if kind == "i" else 0
    return _Column(
        tally or cells.Tally(count, shortest=digits),
        frozenset(kind),
        count < len(column),
        math.nan if infinite else float(values.sum()),
        infinite=infinite,
        has_whole=kind == "i",
    )


def _refuse_summaries(
    tail: Sequence[tuple[pd.Series, Piece, int]], columns: Sequence[_Column], n_rows: int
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


def _refuse_note(last: pd.Series, piece: Piece, position: int) -> None:
    if len(last) > 1 and last.iloc[1:].isna().all():
        line = piece.load().rstrip(b"\r\n")[-1000:].splitlines()[-1]
        if piece.dialect.separator.encode() not in line:
            raise ValueError(
                f"{piece.place(position)} has only one cell; remove it if it is a note, or copy "
                "the file again if it was cut short"
            )
