"""Tables that are read a part at a time: large files, and Dask DataFrames."""

import functools
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import dask
import numpy as np
import pandas as pd

from dfuzzy.io.caching import computed_once
from dfuzzy.io.dataframes.cells import NOTES, is_text_type
from dfuzzy.io.dataframes.ids import Span, may_be_integers

SAMPLE_ROWS = 1000


class Parts(ABC):
    """A table in consecutive parts."""

    meta: pd.DataFrame  # the columns and their types, and perhaps some rows
    is_measured = True  # whether `lengths` and `sample` are known without a pass

    @abstractmethod
    def delayed(self, columns: Sequence[Any]) -> list[Any]:
        """For each part, a Delayed of a DataFrame that has at least these columns."""

    @property
    @abstractmethod
    def lengths(self) -> tuple[int, ...]:
        """How many rows each part has."""

    @property
    def sample(self) -> pd.DataFrame:
        """Some rows, which show what the columns of text hold."""
        return self.meta

    @abstractmethod
    def divisions(self) -> Sequence[Any] | None:
        """The index at the parts' edges, as Dask has it."""

    @abstractmethod
    def spans(self, names: Sequence[Any]) -> list[Span]:
        """The span of each of these columns of integers."""

    def indexes(self) -> list[Any]:
        """Each part's index, or a Delayed of it."""
        return [part.index for part in self.delayed([])]

    def array(
        self,
        parts: Sequence[Any],
        convert: Callable[[pd.DataFrame], np.ndarray],
        dtype: Any,
        *width: int,
    ) -> Any:
        """A Dask array with a chunk for each of the `delayed` parts."""
        import dask.array as da
        from dask.task_spec import Task, TaskRef

        name = f"columns-{uuid.uuid4().hex}"
        keys = [(name, number, *[0] * len(width)) for number in range(len(parts))]
        lengths = self.lengths if self.is_measured else (np.nan,) * len(parts)
        tasks = {
            key: Task(key, _converted, convert, TaskRef(part.key), length)
            for key, part, length in zip(keys, parts, lengths, strict=True)
        }
        graph = da.core.HighLevelGraph.from_collections(name, tasks, parts)
        chunks = (lengths, *((size,) for size in width))
        return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


def _converted(convert: Callable[[Any], np.ndarray], part: Any, length: float) -> np.ndarray:
    if abs(len(part) - length) > 0:  # never, if the length is not known
        raise ValueError(
            f"a partition had {length} rows and now has {len(part)}; persist the DataFrame, or "
            "make it give the same rows each time"
        )
    return convert(part)


def meta_of(rows: pd.DataFrame | Parts) -> pd.DataFrame:
    """A DataFrame with a table's columns and their types."""
    return rows.meta if isinstance(rows, Parts) else rows


def sample_of(rows: pd.DataFrame | Parts) -> pd.DataFrame:
    """Rows of a table that are at hand."""
    return rows.sample if isinstance(rows, Parts) else rows


class TextNotes(dict[str, Any]):
    """The `NOTES` of a table that was text, with a way back to that text."""

    as_written: Callable[[Any, Sequence[str]], Any]  # no item, as pandas saves `attrs` as JSON

    def __deepcopy__(self, memo: Any) -> "TextNotes":
        return self  # pandas copies `attrs` at every step

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def as_written(rows: pd.DataFrame | Parts, names: Sequence[str]) -> pd.DataFrame | Parts:
    """The table, with its file's text in those of these columns that numbers would change."""
    notes = meta_of(rows).attrs.get(NOTES)
    if isinstance(notes, TextNotes) and not isinstance(rows, DaskParts):
        return notes.as_written(rows, names)
    return rows


class Part(Protocol):
    """Some rows of a file. It travels to the workers."""

    @property
    def n_rows(self) -> int:
        """How many rows it has."""

    def read(self, columns: Sequence[str]) -> pd.DataFrame:
        """These columns, with the rows' numbers in the file as their index."""


class FileTable(Parts):
    """A table in files that is too large to read at once. Every model takes it for X."""

    def __init__(
        self, sources: Sequence[str], survey: Callable[[], tuple[pd.DataFrame, Sequence[Part]]]
    ) -> None:
        self.sources = sources
        # Not before it is needed: by then a cluster may be there to do it.
        self._survey = functools.cache(survey)
        self._spans: dict[Any, Span] = {}

    def __repr__(self) -> str:
        return f"<dfuzzy table in {len(self.sources)} file(s), from {self.sources[0]}>"

    @property
    def meta(self) -> pd.DataFrame:
        """The first rows."""
        return self._survey()[0]

    @property
    def lengths(self) -> tuple[int, ...]:
        """How many rows each part has."""
        return tuple(part.n_rows for part in self._survey()[1])

    def delayed(self, columns: Sequence[Any]) -> list[Any]:
        """Each part's read."""
        reads = (functools.partial(part.read, list(columns)) for part in self._survey()[1])
        return [dask.delayed(read, name=f"read-{uuid.uuid4().hex}")() for read in reads]

    def divisions(self) -> Sequence[Any]:
        """Rows are numbered from 0, through all the files."""
        *starts, end = np.cumsum((0, *self.lengths)).tolist()
        return [*starts, end - 1]

    def spans(self, names: Sequence[Any]) -> list[Span]:
        """From a pass over those columns."""
        if new := [name for name in names if name not in self._spans]:
            found = dask.compute(*(dask.delayed(_spans)(x, new) for x in self.delayed(new)))
            self._spans |= {name: sum((x[name] for x in found), Span()) for name in new}
        return [self._spans[name] for name in names]

    def indexes(self) -> list[Any]:
        """Each part's row numbers."""
        spans = zip(self.divisions(), self.lengths, strict=False)
        return [pd.RangeIndex(start, start + length) for start, length in spans]

    def compute(self) -> pd.DataFrame:
        """All of it, in memory."""
        parts = [part.read(list(self.meta)) for part in self._survey()[1]]
        whole = pd.concat(parts or [self.meta], ignore_index=True)
        whole.attrs = self.meta.attrs
        return whole


class DaskParts(Parts):
    """The partitions of a Dask DataFrame, or Delayed `parts` in their place.

    After a shuffle, a partition's rows come in another order each time that it is computed.
    """

    def __init__(self, frame: Any, parts: Sequence[Any] = ()) -> None:
        self.meta, self.is_measured = frame._meta, False
        self._divisions = frame.divisions if frame.known_divisions else None
        # Optimising may join partitions, and results would then not line up with the input.
        self._parts = parts or frame.to_delayed(optimize_graph=False)

    def delayed(self, columns: Sequence[Any]) -> list[Any]:
        """The partitions, whole."""
        return list(self._parts)

    def divisions(self) -> Sequence[Any] | None:
        """The DataFrame's own."""
        return self._divisions

    @computed_once
    def _measures(self) -> Sequence[tuple[int, pd.DataFrame, dict[Any, Span]]]:
        most = max(SAMPLE_ROWS // len(self._parts), 20)
        text = [name for name, dtype in self.meta.dtypes.items() if is_text_type(dtype)]
        whole = [name for name, dtype in self.meta.dtypes.items() if may_be_integers(dtype)]
        measure = functools.partial(_measure, text=text, whole=whole, most=most)
        measures = dask.compute(*map(dask.delayed(measure), self._parts))
        self.is_measured = True
        return list(measures)

    @property
    def lengths(self) -> tuple[int, ...]:
        """Counted in a pass."""
        return tuple(length for length, _, _ in self._measures)

    @property
    def sample(self) -> pd.DataFrame:
        """From the pass that counts."""
        return pd.concat([rows for _, rows, _ in self._measures])

    def spans(self, names: Sequence[Any]) -> list[Span]:
        """From the pass that counts."""
        return [sum((x[name] for _, _, x in self._measures), Span()) for name in names]


def _measure(part: pd.DataFrame, text: list[Any], whole: list[Any], most: int) -> tuple[Any, ...]:
    """A part's length, its first rows with text in them, and the spans of its integers."""
    filled = part[part[text].notna().any(axis=1)] if text else part
    return len(part), filled.head(most).copy(), _spans(part, whole)


def _spans(part: pd.DataFrame, names: Sequence[Any]) -> dict[Any, Span]:
    return {name: Span.of(part[name]) for name in names}
