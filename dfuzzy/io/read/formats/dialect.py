"""How a file of delimited text is laid out: its separator, decimal mark, title and header."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from dfuzzy.io.dataframes.cells import GAPS, GROUPED, NUMBER
from dfuzzy.io.storage.paths import ending

LONGEST_ROW = 64 * 2**20
_ROWS_TO_JUDGE = 200
_is_number = re.compile(NUMBER).fullmatch
_COMMA_DECIMAL = re.compile(r"[-+]?[0-9.]*,[0-9]+(?:[eE][-+]?[0-9]+)?")
_POINT_DECIMAL = re.compile(r"[-+]?[0-9,]*\.[0-9]+(?:[eE][-+]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(GROUPED)
_NAME_OF_LABELS = re.compile(r"gene|probe|sample|name|(.*[_ ])?id", re.IGNORECASE)
_MOST_NOTES = 5  # that look like rows

Record = tuple[int, int, list[str]]  # its first and last line, from 1, and its cells


@dataclass(frozen=True)
class Dialect:
    """What is needed to read the rows of one file."""

    separator: str
    decimal: str
    header: tuple[str, ...]  # a name for each field; empty where the file gives none
    skipped_lines: int  # of the title and the header


def records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    """The rows that are not empty."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_ROW))  # outlines are long cells
    reader, last = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    for row in reader:
        first, last = last + 1, reader.line_num
        if any(row := [cell.strip() for cell in row]):
            yield first, last, row


def find_dialect(head: str, name: str) -> Dialect:
    """Judge a file by its first lines."""
    separators = "\t;,|" + " " * (ending(name)[0] not in (".csv", ".tsv"))
    readings = {separator: _first_records(head, separator) for separator in separators}
    separator = max(separators, key=lambda mark: _count_numbers(readings[mark]))
    if separator == "," and _is_one_column(readings[";"]):
        separator = ";"
    if not (rows := readings[separator]):
        raise ValueError(f"{name} is empty; export it again")
    body = [cells for _, _, cells in rows[len(rows) // 2 :]]
    width = _usual_width(body)
    header, skipped = _find_header(rows, body, width, name)
    width = max(len(header), width)
    if header == []:
        header = [str(k) if any(row[k:] and row[k] for row in body) else "" for k in range(width)]
    cells = [cell for first, _, row in rows if first > skipped for cell in row]
    padded = (*header, *[""] * (width - len(header)))
    return Dialect(separator, _find_decimal(cells, separator), padded, skipped)


def _first_records(head: str, separator: str) -> list[Record]:
    return list(itertools.islice(records(io.StringIO(head, newline=""), separator), _ROWS_TO_JUDGE))


def _usual_width(rows: Iterable[Sequence[str]]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


def _count_numbers(rows: Sequence[Record]) -> tuple[int, int]:
    """How well a separator cuts the rows: into many numbers, or else into many cells."""
    if not rows:
        return 0, 0
    width = _usual_width(cells for _, _, cells in rows)
    usual = (cell for _, _, cells in rows[-20:] if len(cells) == width for cell in cells)
    count = sum(bool(_is_number(cell)) for cell in usual)
    return count, -1 if count else width


def _is_one_column(rows: Sequence[Record]) -> bool:
    """Whether the commas are decimal marks, under a header of one name."""
    if len(rows) < 2 or any(len(cells) > 1 for _, _, cells in rows):
        return False
    name, *values = (cells[0] for _, _, cells in rows)
    return "," not in name and all(re.fullmatch(r"-?[0-9]+(,[0-9]+)?", x) for x in values)


def _find_decimal(cells: Sequence[str], separator: str) -> str:
    """The mark that the cells show. "1,234" shows none, unless semicolons separate them."""

    def clear(pattern: re.Pattern[str]) -> int:
        return sum(bool(pattern.fullmatch(x) and not _MAYBE_THOUSANDS.fullmatch(x)) for x in cells)

    commas, points = clear(_COMMA_DECIMAL), clear(_POINT_DECIMAL)
    if separator == ";" and not commas and not points:
        commas = any(map(_COMMA_DECIMAL.fullmatch, cells))
    return "," if commas > points else "."


def _find_header(
    rows: Sequence[Record], body: Sequence[list[str]], width: int, name: str
) -> tuple[list[str], int]:
    """The column names, if the file has any, and the number of lines before the rows."""
    filled = [[row[k] for row in body if row[k:] and row[k] not in GAPS] for k in range(width)]
    numeric = [k for k, x in enumerate(filled) if x and 2 * _numbers_in(x) >= len(x)]
    if not numeric:
        _, last, names = next(row for row in rows if len(row[2]) >= width)
        return names, last
    in_use = sum(map(bool, filled))

    def in_numeric(cells: list[str]) -> list[str]:
        return [cells[k] for k in numeric if cells[k:] and cells[k] not in GAPS]

    def words(cells: list[str]) -> set[str]:
        return {cell for cell in in_numeric(cells) if not _is_number(cell)}

    def is_wide(cells: list[str]) -> bool:  # as a title is not
        named = sum(map(bool, cells)) + (not cells[0])  # an index column needs no name
        return len(cells) >= numeric[-1] and 2 * named > in_use

    def is_row(cells: list[str]) -> bool:
        is_full = len(cells) > numeric[-1] and is_wide(cells)
        return is_full and bool(in_numeric(cells)) and not words(cells)

    def naming(row: Record) -> tuple[int, bool]:
        cells, is_comment = row[2], row[2][0].startswith("#")
        count = len({x for x in cells if x and not _is_number(x)})
        return 0 if is_comment and len(cells) > width else count, not is_comment

    start = next((k for k, row in enumerate(rows) if is_row(row[2])), len(rows))
    above = [row for row in rows[:start] if is_wide(row[2]) and words(row[2])]
    if not above:  # notes such as "Run,12,3" look like rows, but are set apart from the header
        for before, row in itertools.pairwise(rows[:-1][start : start + _MOST_NOTES + 1]):
            is_apart = row[0] > before[1] + 1 or before[2][0].startswith("#")
            if is_apart and is_wide(row[2]) and len(words(row[2])) == len(numeric):
                above = [row]
                break
    if above:
        # Notes may stand above an empty line, group names above the header, and units below it.
        lines = {first - 1 for first, _, _ in above} - {last for _, last, _ in above}
        block = [row for row in above if row[0] > max(lines)]
        _, last, names = max(block, key=naming)
        lacks_row_names = len(names) == width - 1 and bool(filled[-1])  # as R writes tables
        return [""] * lacks_row_names + names, last
    first, last, cells = rows[min(start, len(rows) - 1)]
    below = [row for _, _, row in rows[start + 1 :]]
    labels = {cell for k, cell in enumerate(cells) if k not in numeric and cell}
    if labels.isdisjoint(itertools.chain(*below)):  # as a class name such as "oak" would not be
        values = [cell for row in below for cell in in_numeric(row)]
        stands_out = 0 not in numeric and all(_form(row[0]) != _form(cells[0]) for row in below)
        verdict = _are_names(in_numeric(cells), values, bool(labels) or not cells[0], stands_out)
        if 0 not in numeric and filled[0] and _NAME_OF_LABELS.fullmatch(cells[0]):
            verdict = True
        if verdict is None:
            raise ValueError(
                f"cannot tell whether line {first} of {name} is a header or a row; give the file "
                "a header whose names hold letters"
            )
        if verdict:
            return cells, last
    return [], first - 1 if any(len(row[2]) < width or words(row[2]) for row in rows[:start]) else 0


def _numbers_in(cells: Iterable[str]) -> int:
    return sum(bool(_is_number(cell)) for cell in cells)


def _form(label: str) -> str:
    """What labels of one kind share: "AB-7" and "CD-12" have one form, and "dose" another."""
    return re.sub("[A-Z]", "A", re.sub("[a-z]", "a", re.sub("[0-9]+", "0", label)))


def _are_names(
    cells: Sequence[str], below: Sequence[str], has_label: bool, label_stands_out: bool
) -> bool | None:
    """Whether a first row of numbers names the columns, as years do. None if it may or may not."""
    try:
        values = [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return False
    if len(cells) > 1 and list(cells) == [str(k) for k in range(len(cells))]:
        return True
    steps = [b - a for a, b in itertools.pairwise(values)]
    is_steady = bool(steps) and (min(steps) > 0 or max(steps) < 0)
    is_whole = all(cell.isdecimal() for cell in cells)
    over_fractions = 2 * sum(cell.lstrip("-").isdecimal() for cell in below) < len(below)
    is_even = len(set(steps)) == 1 and (len(steps) > 2 or (has_label and abs(steps[0]) == 1))
    if is_steady and (len(values) > 9 or (is_whole and is_even)):
        return True
    if is_steady and is_whole and over_fractions and (has_label or len(values) > 2):
        return True
    is_rounder = over_fractions and any(cell.lstrip("-").isdecimal() for cell in cells)  # as doses
    is_odd = is_whole or (is_steady and (len(values) > 4 or is_rounder or label_stands_out))
    return None if has_label and is_odd and len(set(values)) == len(values) else False
