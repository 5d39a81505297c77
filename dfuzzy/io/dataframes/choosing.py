"""Which of a table's columns are its features."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from dfuzzy.io.dataframes import cells, ids
from dfuzzy.io.dataframes.parts import SAMPLE_ROWS, Parts, meta_of, sample_of
from dfuzzy.io.request import Request, as_list, listing, locate


def feature_columns(rows: pd.DataFrame | Parts, request: Request) -> list[int]:
    """The positions of the columns to cluster."""
    meta, expected = meta_of(rows), request.expected
    if expected and expected.names:
        return _like_fit(expected.names, meta)
    if request.features is not None:
        return locate_columns(as_list(request.features), meta)
    if not (numbers := _number_columns(rows, request.not_features)):
        raise ValueError(f"the table has no column of numbers; it has {listing(meta.columns)}")
    is_array = meta.columns.equals(pd.RangeIndex(meta.shape[1]))
    if is_array or (expected and expected.n_features == len(numbers)):
        return numbers
    if not (measured := sorted(set(numbers) - _id_columns(rows, numbers))):
        raise ValueError(
            f"the table's only numbers, in {listing(meta.columns[numbers])}, identify its rows; "
            "to cluster them even so, name them with features"
        )
    return measured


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
