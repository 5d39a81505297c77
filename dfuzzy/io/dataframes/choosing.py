"""Which of a table's columns are its features."""

import unicodedata
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dfuzzy.io.dataframes import cells, ids, lists
from dfuzzy.io.dataframes.parts import SAMPLE_ROWS, DaskParts, Parts, meta_of, sample_of
from dfuzzy.io.request import Request, as_list, listing, locate
from dfuzzy.io.table import Schema


def feature_columns(
    rows: pd.DataFrame | Parts, request: Request, excluded: Collection[int] = ()
) -> list[int]:
    """The positions of the columns to cluster. No `excluded` column of lists is the default."""
    meta, expected = meta_of(rows), request.expected
    if expected and expected.names:
        return _like_fit(_columns_behind(expected, meta), meta)
    if request.features is not None:
        return locate_columns(as_list(request.features), meta)
    vectors = [k for k in lists.list_columns(rows, range(meta.shape[1])) if k not in excluded]
    if vectors and not expected:
        return _the_one(vectors, meta)
    numbers = _number_columns(rows, request.not_features)
    if isinstance(rows, DaskParts) and not vectors:
        _refuse_lists_as_text(rows, excluded)
    if expected and expected.n_features == len(numbers):
        return numbers
    if vectors:
        return _the_one(vectors, meta)
    if not numbers:
        raise ValueError(f"the table has no column of numbers; it has {listing(meta.columns)}")
    if meta.columns.equals(pd.RangeIndex(meta.shape[1])):  # an array's
        return numbers
    if not (measured := sorted(set(numbers) - _id_columns(rows, numbers))):
        raise ValueError(
            f"the table's only numbers, in {listing(meta.columns[numbers])}, identify its rows; "
            "to cluster them even so, name them with features"
        )
    return measured


def _the_one(vectors: list[int], meta: pd.DataFrame) -> list[int]:
    if len(vectors) > 1:
        raise ValueError(
            f"the columns {listing(meta.columns[vectors])} all hold lists of numbers; say which "
            "columns to cluster with features"
        )
    return vectors


def _refuse_lists_as_text(rows: DaskParts, excluded: Collection[int]) -> None:
    """Dask makes text of objects, and the fit would go on without the vectors."""
    for position, (name, dtype) in enumerate(rows.meta.dtypes.items()):
        if isinstance(dtype, pd.StringDtype) and position not in excluded:
            first = rows.sample[name].dropna().head(ids.FEWEST_ROWS)
            if len(first) and all(map(lists.AS_TEXT.fullmatch, first)):
                raise ValueError(
                    f"the column {str(name)!r} holds lists as text; make the DataFrame under "
                    'dask.config.set({"dataframe.convert-string": False}), or name other columns '
                    "with features"
                )


def _columns_behind(expected: Schema, meta: pd.DataFrame) -> Sequence[str]:
    """A model's features; or the columns that it took them from, if some were lists."""
    names, columns = expected.labels, list(expected.variables or ())
    known = set(columns)
    sources = dict.fromkeys(x if x in known else lists.column_of(x) for x in names)
    is_unpacked = set(names) <= set(map(str, meta.columns))
    is_array = meta.columns.equals(pd.RangeIndex(len(names)))
    had_lists = list(sources) == columns and len(names) > len(known & set(names))
    return columns if had_lists and not (is_unpacked or is_array) else names


def _like_fit(names: Sequence[str], meta: pd.DataFrame) -> list[int]:
    is_array = meta.columns.equals(pd.RangeIndex(len(names)))
    if is_array and not set(names) <= set(map(str, meta.columns)):
        return list(range(len(names)))
    positions = locate_columns(names, meta)
    found = set(meta.columns[positions])
    for name, given in meta.attrs.get(cells.NOTES, {}).get("renamed", {}).items():
        if given in found and name not in found and name in meta:
            raise ValueError(f"the data has more than one column {given!r}; rename one")
    return positions


def _id_columns(rows: pd.DataFrame | Parts, positions: Sequence[int]) -> set[int]:
    """Those that are named as ids, or that count the rows."""
    meta = meta_of(rows)
    named = [k for k in positions if ids.has_id_name(meta.columns[k])]
    found = {k for k in named if ids.is_whole(sample_of(rows).iloc[:SAMPLE_ROWS, k])}
    dtypes = list(meta.dtypes)
    if not (whole := [k for k in positions if ids.may_be_integers(dtypes[k]) and k not in found]):
        return found
    n_rows = sum(rows.lengths) if isinstance(rows, Parts) else len(rows)
    if n_rows < ids.FEWEST_ROWS or not len(sample := sample_of(rows).iloc[:SAMPLE_ROWS, whole]):
        return found
    whole = np.compress(ids.may_count(sample, n_rows), whole).tolist()
    if isinstance(rows, Parts):
        spans = rows.spans(list(meta.columns[whole]))
    else:
        spans = [ids.Span.of(rows.iloc[:, k]) for k in whole]
    return found | {k for k, span in zip(whole, spans, strict=True) if span.counts(n_rows)}


def _number_columns(rows: pd.DataFrame | Parts, unwanted: Any) -> list[int]:
    """The columns of numbers. One with a stray word is among them."""
    meta = meta_of(rows)
    notes = meta.attrs.get(cells.NOTES, {})
    skipped = {*map(_folded, unwanted)}
    text, found, sample = set(notes.get("text", ())), [], None
    for position, (name, dtype) in enumerate(meta.dtypes.items()):
        if name in text or (skipped and _folded(name) in skipped):
            continue
        if cells.is_number_type(dtype) or name in notes.get("strays", ()):
            found.append(position)
        elif cells.is_text_type(dtype):
            if sample is None:
                sample = sample_of(rows)
            filled = sample.iloc[:, position].dropna()
            if cells.tally(filled.iloc[:: len(filled) // 1000 + 1]).is_numbers:
                found.append(position)
    return found


def locate_columns(wanted: Sequence[Any], meta: pd.DataFrame) -> list[int]:
    """Columns by name; failing that by name in any letter case, or by position."""
    names = [str(name) for name in meta.columns]
    exact = set(names)
    if not exact.issuperset(map(str, wanted)):
        folded: dict[Any, list[str]] = {k: [name] for k, name in enumerate(names)}
        for name in names:
            folded.setdefault(_folded(name), []).append(name)
        taken = exact.intersection(map(str, wanted))

        def closest(name: Any) -> Any:
            near = folded.get(name if isinstance(name, int | np.integer) else _folded(name), [])
            is_clear = str(name) not in exact and len(near) == 1 and near[0] not in taken
            return near[0] if is_clear else name

        wanted = [closest(name) for name in wanted]
    return locate(wanted, names, "column")


def _folded(name: Any) -> str:
    return unicodedata.normalize("NFKC", str(name)).strip().casefold()
