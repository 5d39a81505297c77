"""CSV and TSV. One pass counts the rows and finds what each column holds; pandas parses."""

import codecs
import contextlib
import functools
import gzip
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask
import pandas as pd

from dfuzzy.io.dataframes import cells
from dfuzzy.io.dataframes.parts import SAMPLE_ROWS, FileTable, TextNotes
from dfuzzy.io.read.formats import pieces
from dfuzzy.io.read.formats.columns import Column, judge, points_are_decimal
from dfuzzy.io.read.formats.dialect import Dialect, find_dialect
from dfuzzy.io.read.formats.footers import FOOTER_ROWS, refuse_note, refuse_summaries
from dfuzzy.io.read.formats.pieces import Piece
from dfuzzy.io.request import listing
from dfuzzy.io.storage import paths
from dfuzzy.io.storage.paths import File
from dfuzzy.io.storage.redaction import redacting

_HEAD_BYTES = 4 * 2**20
_GZIP_RATIO = 4  # as is usual for numbers
_UNNAMED_INDEX = "index"
_DIGITS = "digits"  # in place of a dtype: numbers as written, but with a decimal point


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
class _Scan:
    """What one file holds."""

    names: list[str]
    pieces: list[tuple[Piece, int]]  # with their numbers of rows
    columns: dict[str, Column]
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
        found, columns = [], [Column()] * len(dialect.header)
        tail: list[tuple[pd.Series, Piece, int]] = []
        has_decimal_point = False
        for piece, data in pieces.cut(file, dialect, start):
            if n_rows := len(rows := piece.parse(data)):
                found.append((piece, n_rows))
                has_decimal_point = has_decimal_point or points_are_decimal(dialect, data)
                judged = judge(piece, data, rows, has_decimal_point)
                columns = [a + b for a, b in zip(columns, judged, strict=True)]
                ends = ((rows.iloc[k], piece, k) for k in range(n_rows)[-FOOTER_ROWS:])
                tail = [*tail, *ends][-FOOTER_ROWS:]
    if tail:
        refuse_summaries(tail, columns, sum(n for _, n in found))
        refuse_note(*tail[-1])
    names = _names(dialect.header)
    named = zip(names, dialect.header, columns, strict=True)
    kept = {name: c for name, given, c in named if given or c.kinds}
    return _Scan(names, found, kept, has_decimal_point)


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
