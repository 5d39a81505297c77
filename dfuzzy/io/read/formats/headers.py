"""Telling the header of a text table from its title and from its first row."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from dfuzzy.io.dataframes.cells import count_numbers

_MOST_NOTES = 5  # that look like rows


class Record(NamedTuple):
    """A row's cells, and its first and last line, from 1."""

    first: int
    last: int
    cells: list[str]


def find_header(
    rows: Sequence[Record], gaps: Collection[str], has_header: bool | None, name: str
) -> tuple[list[str], int]:
    """A name for each field, and the number of lines before the rows."""
    body = [row.cells for row in rows[len(rows) // 2 :]]
    width = Counter(map(len, body)).most_common(1)[0][0]
    filled = [[x[k] for x in body if x[k:] and x[k] not in gaps] for k in range(width)]
    numeric = [k for k, x in enumerate(filled) if 0 < len(x) <= 2 * count_numbers(x)]
    in_use = sum(map(bool, filled))

    def values(row: Record) -> list[str]:
        return [row.cells[k] for k in numeric if row.cells[k:] and row.cells[k] not in gaps]

    def words(row: Record) -> int:
        return len(values(row)) - count_numbers(values(row))

    def is_full(row: Record) -> bool:
        return words(row) == len(numeric) and not row.cells[0].startswith("#")

    def naming(row: Record) -> tuple[bool, int, int]:
        return row.cells[0][:1] != "#", len(set(row.cells) - {""}), row.first * (row.first in apart)

    def is_title(row: Record) -> bool:
        named = sum(map(bool, row.cells)) + (not row.cells[0])  # an index column needs no name
        is_short = len(row.cells) < width - 1 or 2 * named <= in_use
        return is_short and sum(x not in gaps for x in row.cells) > count_numbers(row.cells)

    lines = [row for row in rows if not is_title(row)] or list(rows)
    pairs = itertools.pairwise(rows)
    apart = {b.first for a, b in pairs if b.first > a.last + 1 or a.cells[0].startswith("#")}
    top = lines[0]
    if numeric and has_header is not False:
        # Notes such as "Run,12,3" look like rows, but are set apart from the header.
        full = next(filter(is_full, lines[:-1][: _MOST_NOTES + 1]), top)
        lines = lines[lines.index(full) :] if full.first in apart else lines
        # Names of groups may stand above the names, and units below them.
        block = itertools.takewhile(lambda row: not count_numbers(row.cells), lines)
        top = max(filter(words, block), key=naming, default=lines[0])
    below = lines[lines.index(top) + 1 :]
    if has_header is None and (2 * words(top) > len(values(top)) or not numeric):
        has_header = True
    elif has_header is None and not words(top):
        others = {cell for row in below for cell in row.cells}
        labels = [x for k, x in enumerate(top.cells) if k not in numeric and x not in gaps]
        has_label = not top.cells[0] and bool(filled[0])
        has_label |= any(x not in others and not re.search("[0-9]", x) for x in labels)
        has_header = _are_names(values(top), [values(row) for row in below], has_label)
    if has_header is None:
        raise ValueError(
            f"cannot tell whether line {top.first} of {name} is a header or a row; say which, "
            "with header=True or header=False"
        )
    if not has_header:
        # A row with many gaps is as short as a title, but has no words where numbers belong.
        top = next(x for x in rows if x is top or (len(x.cells) >= width and not words(x)))
        return [str(k) * any(x[k:] and x[k] for x in body) for k in range(width)], top.first - 1
    names = top.cells[1:] if top.cells[0] == "#" and len(top.cells) > width else top.cells
    lacks_row_names = len(names) == width - 1 and bool(filled[-1])  # as R writes tables
    names = [""] * lacks_row_names + names
    return names + [""] * (width - len(names)), top.last


def _are_names(cells: Sequence[str], below: Sequence[list[str]], has_label: bool) -> bool | None:
    """Whether a first row of numbers names the columns, as years do. None if it may or may not."""
    try:
        numbers = [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return None if has_label else False
    steps = {b - a for a, b in itertools.pairwise(numbers)}
    is_steady = bool(steps) and (min(steps) > 0 or max(steps) < 0)
    is_whole, *others = (all(x.lstrip("-").isdecimal() for x in row) for row in (cells, *below))
    is_run = is_steady and is_whole and len(steps) == 1 and len(cells) > 2
    stands_out = is_steady and is_whole and bool(below) and not any(others)
    if stands_out and (is_run or (has_label and len(cells) > 2)):
        return True
    is_odd = is_run or stands_out or numbers == [0, 1] or (is_steady and len(cells) > 4)
    return None if has_label or is_odd else False
