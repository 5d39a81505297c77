"""Cutting a file of delimited text into pieces of whole rows, and parsing one piece."""

import io
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from dfuzzy.io.read.formats.dialect import LONGEST_ROW, Dialect, records
from dfuzzy.io.read.formats.headers import Record
from dfuzzy.io.storage.paths import File

PIECE_BYTES = 16 * 2**20
_QUOTED = rb'"(?:[^"]++|"")*+"'


@dataclass(frozen=True, repr=False)
class Piece:
    """Where some whole rows lie in a file."""

    file: File
    dialect: Dialect
    start: int
    length: int
    lines_before: int

    def load(self) -> bytes:
        """Its bytes."""
        with self.file.open() as stream:
            stream.seek(self.start)
            return bytes(stream.read(self.length))

    def parse(
        self, data: bytes, text: Collection[int] = (), only: Sequence[int] | None = None
    ) -> pd.DataFrame:
        """Its rows, with numbered columns. Those in `text` are left as they are written.

        With `only`, other columns are skipped, and the rows' lengths are not checked.
        """
        dialect, gaps = self.dialect, self.dialect.notation.gaps
        fields = range(len(dialect.header) + 1)  # one spare, for a separator at a line's end
        # An empty row first, or pandas would take the extra cells of a long row for an index.
        lead = b'""' + f'{dialect.separator}""'.encode() * fields[-1] + b"\n"
        try:
            rows = pd.read_csv(
                io.BytesIO(lead + _without_empty_rows(data, dialect.separator)),
                sep=dialect.separator,
                decimal=dialect.notation.decimal,
                header=None,
                names=fields,
                usecols=only,
                skipinitialspace=True,
                keep_default_na=False,
                na_values={k: [""] if k in text else gaps for k in fields} if text else gaps,
                dtype=dict.fromkeys(text, "string"),
                dtype_backend="numpy_nullable",
                low_memory=False,
            )
        except pd.errors.ParserError as error:
            raise self._misshapen(data) from error
        if only is None and rows.pop(fields[-1]).notna().any():
            raise self._misshapen(data)
        return rows.iloc[1:]

    def place(self, row: int) -> str:
        """The file and line of one of its rows."""
        found = (first for k, (first, _, _) in enumerate(self._records(self.load())) if k == row)
        return f"{self.file.name}, line {self.lines_before + next(found, row + 1)}"

    def _records(self, data: bytes) -> Iterator[Record]:
        lines = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
        return records(lines, self.dialect.separator)

    def _misshapen(self, data: bytes) -> ValueError:
        width, closed = len(self.dialect.header), _closed_length(data, self.dialect.separator)
        for first, _, cells in self._records(data[:closed]):
            if any(cells[width:]) or len(cells) > width + 1:
                return ValueError(
                    f"{self.file.name}, line {self.lines_before + first} has {len(cells)} cells, "
                    f"but the table has {width} columns; put quotes around text that holds "
                    f"{self.dialect.separator!r}"
                )
        return _unclosed(self.file, self.lines_before + _count_lines(data[:closed]) + 1)


def cut(file: File, dialect: Dialect, start: int) -> Iterator[tuple[Piece, bytes]]:
    """The pieces of a file from the byte `start`, each with its bytes, in one read."""
    lines, data = dialect.skipped_lines, b""
    with file.open() as stream:
        stream.seek(start)
        while (more := stream.read(PIECE_BYTES)) or data:
            data += more
            end = _whole_rows(data, dialect.separator) if len(more) == PIECE_BYTES else len(data)
            if end:
                piece, data = data[:end], data[end:]
                yield Piece(file, dialect, start, end, lines), piece
                start, lines = start + end, lines + _count_lines(piece)
            elif len(data) > LONGEST_ROW:
                raise _unclosed(file, lines + 1)


def _unclosed(file: File, line: int) -> ValueError:
    return ValueError(f"{file.name}, line {line} has a quote or a row that never ends; close it")


def _count_lines(data: bytes) -> int:
    returns = data.count(b"\r")
    return data.count(b"\n") + (returns and returns - data.count(b"\r\n"))


def _field_start(separator: str) -> bytes:
    return rb"(?<![^%b\r\n ])" % re.escape(separator).encode()


def _closed_length(data: bytes, separator: str) -> int:
    """The bytes before a quote that is not closed. One inside a cell, as in 5", opens nothing."""
    if b'"' not in data:
        return len(data)
    start = _field_start(separator)
    match = re.match(rb'(?:[^"]++|%b%b|(?!%b)")*+' % (start, _QUOTED, start), data)
    return match.end() if match else 0


def _whole_rows(data: bytes, separator: str) -> int:
    """The bytes up to the last line end that is outside quotes."""
    end = len(data)
    while True:
        # The last byte may be the first half of a Windows line end.
        end = (data.rfind(b"\n", 0, end) + 1) or (data.rfind(b"\r", 0, max(end - 1, 0)) + 1)
        if (closed := _closed_length(data[:end], separator)) == end:
            return end
        end = closed


def _without_empty_rows(data: bytes, separator: str) -> bytes:
    """Blank the rows of bare separators, which spreadsheets leave, so that pandas skips them."""
    empty = rb'(?:[%b \t]|""(?!"))++(?![^\r\n])' % re.escape(separator).encode()
    ends: Any = (b"\n", b"\r") if b"\r" in data else (b"\n",)
    if not re.match(empty, data) and not any(re.search(end + empty, data) for end in ends):
        return data
    pattern = rb"(?<![^\r\n])%b|(%b%b)" % (empty, _field_start(separator), _QUOTED)
    return re.sub(pattern, rb"\1", data)
