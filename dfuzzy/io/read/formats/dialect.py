"""How a file of delimited text is written: its separator, its numbers and its encoding."""

import codecs
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from dfuzzy.io.dataframes.cells import GAPS, Notation, count_numbers
from dfuzzy.io.read.formats.headers import Record, find_header
from dfuzzy.io.request import as_list
from dfuzzy.io.storage.paths import ending

LONGEST_ROW = 64 * 2**20
ROWS_TO_JUDGE = 200
_FRACTION = re.compile(  # whose mark cannot be a thousands separator, as that of "1,234" can
    r"[-+]?(?![1-9][0-9]{0,2}[.,][0-9]{3}$)[0-9]*([.,])[0-9]+(?:[eE][-+]?[0-9]+)?"
)


@dataclass(frozen=True)
class TextOptions:
    """What the user says of a file. The first rows show the rest."""

    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    na_values: str | Sequence[str | float] = ()
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        for name in ("separator", "decimal", "thousands"):
            if (mark := getattr(self, name)) is not None and len(mark.encode()) != 1:
                raise ValueError(f"{name} must be one ASCII character, got {mark!r}")
        if self.decimal and self.decimal == self.thousands:
            raise ValueError(f"decimal and thousands are both {self.decimal!r}; change one")
        if not isinstance(self.header, bool | None):  # to pandas, 0 means that there is one
            raise ValueError(f"header must be True or False, got {self.header!r}")
        try:
            codecs.lookup(self.encoding)
        except LookupError as error:
            raise ValueError(f"{error}; give one that Python knows, such as cp1252") from error


@dataclass(frozen=True)
class Dialect:
    """What is needed to read the rows of one file."""

    separator: str
    notation: Notation
    header: tuple[str, ...]  # a name for each field; empty where the file gives none
    skipped_lines: int  # of the title and the header


def records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    """The rows that are not empty."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_ROW))  # outlines are long cells
    reader, last = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    for row in reader:
        first, last = last + 1, reader.line_num
        if any(row := [cell.strip() for cell in row]):
            yield Record(first, last, row)


def find_dialect(head: str, name: str, options: TextOptions) -> Dialect:
    """Judge a file by its first lines."""
    marks = options.separator or "\t;,|" + " " * (ending(name)[0] not in (".csv", ".tsv"))
    readings = {
        mark: list(itertools.islice(records(io.StringIO(head, newline=""), mark), ROWS_TO_JUDGE))
        for mark in marks
    }
    separator = max(marks, key=lambda mark: _score(readings[mark], mark))
    if not (rows := readings[separator]):
        raise ValueError(f"{name} is empty; export it again")
    gaps = (*GAPS, *map(str, as_list(options.na_values)))
    header, skipped = find_header(rows, gaps, options.header, name)
    cells = (cell for row in rows if row.first > skipped for cell in row.cells)
    implied = {".": ",", ",": "."}.get(options.thousands or "")
    decimal = options.decimal or implied or _find_decimal(cells, separator)
    return Dialect(separator, Notation(decimal, options.thousands, gaps), tuple(header), skipped)


def _score(rows: Sequence[Record], separator: str) -> tuple[int, int]:
    """How well a separator cuts the rows: into many numbers, or else into many cells."""
    if not rows:
        return 0, 0
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    usual = (cell for row in rows[-20:] if len(row.cells) == width for cell in row.cells)
    count = count_numbers(usual)
    pairs = [row.cells for row in rows if len(row.cells) > 1]
    is_digits = all(re.fullmatch("-?[0-9]+,[0-9]+", separator.join(x)) for x in pairs)
    if len(rows[0].cells) == 1 and pairs and is_digits:
        return 0, 0  # under one name, "1,5" is one number
    return count, -1 if count else width


def _find_decimal(cells: Iterable[str], separator: str) -> str:
    """The mark that most cells show, or else the separator's usual one."""
    shown = Counter(found[1] for found in map(_FRACTION.fullmatch, cells) if found)
    return max(",." if separator == ";" else ".,", key=shown.__getitem__)
