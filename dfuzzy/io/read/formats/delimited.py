"""CSV and TSV. One pass counts the rows and finds what each column holds; pandas parses."""

import codecs
import contextlib
import functools
import gzip
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask
import pandas as pd

from dfuzzy.io.dataframes import cells
from dfuzzy.io.dataframes.parts import SAMPLE_ROWS, FileTable, TextNotes
from dfuzzy.io.read.formats import pieces
from dfuzzy.io.read.formats.columns import Column, judge
from dfuzzy.io.read.formats.dialect import ROWS_TO_JUDGE, Dialect, TextOptions, find_dialect
from dfuzzy.io.read.formats.footers import refuse_footer
from dfuzzy.io.read.formats.pieces import Piece
from dfuzzy.io.request import listing
from dfuzzy.io.storage import paths
from dfuzzy.io.storage.paths import File
from dfuzzy.io.storage.redaction import redacting

_HEAD_BYTES = 4 * 2**20
_GZIP_RATIO = 4  # as is usual for numbers
_UNNAMED_INDEX = "index"
_DIGITS = "digits"  # in place of a dtype: numbers as written, but with a decimal point


def open_delimited(files: Sequence[File], options: TextOptions) -> pd.DataFrame | FileTable:
    """A DataFrame if the files are small, and else a lazy table."""
    size = sum(file.size * (_GZIP_RATIO if file.is_gzipped else 1) for file in files)
    is_small = size <= paths.SMALL_BYTES
    sources = [file.url for file in files]
    if not is_small:
        return FileTable(sources, functools.partial(_survey, files, options, is_small))
    meta, parts = _survey(files, options, is_small)
    # A gzipped file may hold far more than its size suggests.
    if sum(part.n_rows for part in parts) * meta.shape[1] > paths.SMALL_BYTES // 2:
        return FileTable(sources, lambda: (meta, parts))
    parts = [replace(part, data=part.piece.load()) for part in parts]
    meta.attrs[cells.NOTES].as_written = functools.partial(_as_written, parts)
    return FileTable(sources, lambda: (meta, parts)).compute()


@dataclass(frozen=True)
class _Scan:
    """What one file holds."""

    file: File
    fields: dict[str, int]
    pieces: list[tuple[Piece, int]]  # with their numbers of rows
    columns: dict[str, Column]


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
        notation = self.piece.dialect.notation
        if dtype == "string":
            return column.str.strip()
        if dtype == _DIGITS:
            return notation.plain(notation.filled(column))
        if not cells.is_number_type(column.dtype):
            column = cells.parse_numbers(column, notation)[0]
        return column.astype(dtype)


def _as_written(parts: Sequence[_Part], rows: Any, names: Sequence[str]) -> Any:
    """Carried columns are read again, as text, so that the features need only be parsed."""
    names = [n for n in names if parts[0].dtypes.get(n, "").lower() in ("int64", "float64")]
    if not names:
        return rows
    is_lazy = isinstance(rows, FileTable)
    found = _run([functools.partial(part.changed, names) for part in parts], is_here=not is_lazy)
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


def _run(tasks: Sequence[Callable[[], Any]], is_here: bool) -> Sequence[Any]:
    return [x() for x in tasks] if is_here else dask.compute(*(dask.delayed(x)() for x in tasks))


def _first_rows(parts: Sequence[_Part]) -> pd.DataFrame:
    return parts[0].read(list(parts[0].dtypes)).head(SAMPLE_ROWS).reset_index(drop=True)


def _survey(
    files: Sequence[File], options: TextOptions, is_small: bool
) -> tuple[pd.DataFrame, list[_Part]]:
    tasks = [functools.partial(_scan, _seekable(f, options.encoding), options) for f in files]
    scans = _run(tasks, is_here=is_small or len(files) == 1)
    if not (scans := [scan for scan in scans if scan.pieces]):
        raise ValueError(f"{files[0].name} has a header but no rows; export it again")
    columns = scans[0].columns
    for scan in scans[1:]:
        if odd := columns.keys() ^ scan.columns.keys():
            raise ValueError(
                f"only one of {scans[0].file.name} and {scan.file.name} has the column "
                f"{listing(sorted(odd))}; the files must have the same columns"
            )
        columns = {name: column + scan.columns[name] for name, column in columns.items()}
    columns = {name: column.settled() for name, column in columns.items()}
    text = [n for n, c in columns.items() if c.dtype == "string" and not c.tally.is_numbers]
    header = _names(scans[0].pieces[0][0].dialect.header)
    if header.get(_UNNAMED_INDEX) == "":
        text.append(_UNNAMED_INDEX)  # row names or numbers, as pandas and R write them
    dtypes = {name: column.dtype for name, column in columns.items()}
    parts = [_Part(piece, n, scan.fields, dtypes) for scan in scans for piece, n in scan.pieces]
    strays = {
        name: [cell[0], cell[1].place(cell[2])]
        for name, column in columns.items()
        if (cell := column.stray or column.infinite) and column.kinds != {"b"}
    }
    renamed = {name: given for name, given in header.items() if given and name != given}
    notes = TextNotes(sources=[f.url for f in files], text=text, strays=strays, renamed=renamed)
    notes.as_written = functools.partial(_as_written, parts)
    meta = _first_rows(parts)
    meta.attrs[cells.NOTES] = notes
    return meta, parts


def _seekable(file: File, encoding: str) -> File:
    """The file or a copy of it, in UTF-8, whose pieces can each be read alone."""
    with _named_failures(file, encoding):
        if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
            return file.local(encoding)
        # Gzip can only be read from its start, which for many pieces would take quadratic time.
        return file.local() if file.is_gzipped and file.size > pieces.PIECE_BYTES else file


@contextlib.contextmanager
def _named_failures(file: File, encoding: str = "utf-8") -> Iterator[None]:
    try:
        with redacting():
            yield
    except UnicodeError as error:
        raise ValueError(
            f"{file.name} is not {encoding.upper()} text; name its encoding, as in "
            'encoding="cp1252", or save it again as "CSV UTF-8"'
        ) from error
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{file.name} is no whole gzip file ({error}); copy it again") from error


def _scan(file: File, options: TextOptions) -> _Scan:
    with _named_failures(file):
        dialect, start = _read_head(file, options)
        found, columns = [], [Column()] * len(dialect.header)
        tail: list[tuple[Piece, pd.DataFrame]] = []
        for piece, data in pieces.cut(file, dialect, start):
            if n_rows := len(rows := piece.parse(data)):
                found.append((piece, n_rows))
                columns = [a + b for a, b in zip(columns, judge(piece, data, rows), strict=True)]
                tail.append((piece, rows.tail(ROWS_TO_JUDGE).copy()))
                if sum(len(rows) for _, rows in tail[1:]) >= ROWS_TO_JUDGE:
                    del tail[0]
    if tail:
        refuse_footer(tail, [column.total for column in columns])
    fields = {name: position for position, name in enumerate(_names(dialect.header))}
    kept = {name: columns[k] for name, k in fields.items() if dialect.header[k] or columns[k].kinds}
    return _Scan(file, fields, found, kept)


def _read_head(file: File, options: TextOptions) -> tuple[Dialect, int]:
    """The file's dialect, and the byte at which its rows start."""
    with file.open() as stream:
        head = stream.read(_HEAD_BYTES)
    lines = head.splitlines(keepends=True)
    if len(head) == _HEAD_BYTES and len(lines) > 1:
        lines.pop()
    dialect = find_dialect(b"".join(lines).decode("utf-8-sig"), file.name, options)
    mark = len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8)
    return dialect, max(sum(map(len, lines[: dialect.skipped_lines])), mark)


def _names(header: Sequence[str]) -> dict[str, str]:
    """Distinct names, each with the one in the file. Repeats are numbered, as pandas does it."""
    names: dict[str, str] = {}
    for position, given in enumerate(header):
        name = stem = given or (f"column_{position + 1}" if position else _UNNAMED_INDEX)
        count = 0
        while name in names:
            name = f"{stem}.{(count := count + 1)}"
        names[name] = given
    return names
