"""Parquet files and folders, read by row group. Their footers give the lengths."""

import functools
import itertools
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from dfuzzy.io.dataframes import cells
from dfuzzy.io.dataframes.foreign import to_pandas
from dfuzzy.io.dataframes.lists import is_list_type
from dfuzzy.io.dataframes.parts import SAMPLE_ROWS, FileTable
from dfuzzy.io.read.formats.folders import data_files, partition_keys
from dfuzzy.io.request import listing
from dfuzzy.io.storage import paths
from dfuzzy.io.storage.paths import File
from dfuzzy.io.storage.redaction import redacting

# Writers make row groups of up to a million rows, however wide. Those of vectors are read in parts
# of at most this size, which is large because each must decode its way from the group's start.
LARGEST_PART_BYTES = 256 * 2**20
_BATCH_BYTES = 4 * 2**20  # of vectors decoded at a time; Arrow needs several times that to do it
_ELEMENTS = re.compile(r"\.list\.\w+\Z")


def open_parquet(files: Sequence[File]) -> pd.DataFrame | FileTable:
    """A DataFrame if the files are small, and else a lazy table."""
    try:
        groups, schema, keys = _row_groups(files)
    except pa.ArrowException as error:
        raise ValueError(f"cannot read {files[0].name} as Parquet ({error})") from error
    if not groups:
        raise ValueError(f"{files[0].name} has no rows; export it again")
    gapless = set.intersection(*(group.gapless() for group in groups))
    counted = {group.numbering.get("name") for group in groups}
    index_name = counted.pop() if len(counted) == 1 else None
    parts = [_Part(group, schema, gapless, index_name, group.n_rows) for group in groups]
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    text = [name for name in index if isinstance(name, str)]
    vectors = _list_columns(schema)
    if vectors:
        first = groups[0].in_batches(schema, schema.names, min(SAMPLE_ROWS, groups[0].n_rows))
    else:
        first = groups[0].fragment.scanner(schema, use_threads=False).head(SAMPLE_ROWS)
    meta = to_pandas(groups[0].with_keys(first), gapless)
    if index_name is not None:
        meta.insert(0, index_name, groups[0].index(len(meta)))
        text.append(index_name)
    sources = [file.url for file in files]
    is_numbered = any(meta[name].dtype.kind in "iu" for name in text)
    # A column that varies within a file only shares its name with a folder.
    text += [key for key in keys if meta[key].nunique() <= 1]
    meta.attrs[cells.NOTES] = {"sources": sources, "text": text, "has_own_index": is_numbered}
    if vectors:
        meta.attrs[cells.NOTES]["gapless"] = sorted(gapless.intersection(vectors))
    table = FileTable(sources, lambda: (meta, parts))
    size = sum(group.n_bytes for group in groups)
    return table.compute() if size <= paths.SMALL_BYTES else table


def gapless_columns(footer: Any, groups: Iterable[int]) -> set[str]:
    """The columns that a footer shows to have no nulls in these row groups."""
    names = {_ELEMENTS.sub("", footer.schema.column(k).path) for k in range(footer.num_columns)}
    for group in map(footer.row_group, groups):
        for column in map(group.column, range(group.num_columns)):
            if column.statistics is None or column.statistics.null_count != 0:
                names.discard(_ELEMENTS.sub("", column.path_in_schema))
    return names


def _list_columns(schema: Any) -> list[str]:
    return [field.name for field in schema if is_list_type(field.type)]


@dataclass(frozen=True, repr=False)
class _Groups:
    """Neighbouring row groups of one file, or a part of them."""

    fragment: Any
    name: str
    keys: dict[str, Any]  # Arrow scalars, from the folders' names
    rows_before: int
    n_rows: int
    n_bytes: int
    skip: int = 0  # rows of the first group that come before it

    @functools.cached_property
    def numbering(self) -> dict[str, Any]:
        """An evenly spaced index, which pandas keeps in the footer; none for plain row numbers."""
        schema, n_rows = self.fragment.physical_schema, self.fragment.metadata.num_rows
        match (schema.pandas_metadata or {}).get("index_columns"):
            case [{"name": name, "start": start, "stop": stop, "step": step}]:
                is_plain = name is None and (start, step) == (0, 1)
                name = "index" if name is None else str(name)
                is_whole = len(range(start, stop, step)) == n_rows
                if is_whole and not is_plain and name not in schema.names:
                    return {"name": name, "start": start, "step": step}
        return {}

    def index(self, count: int) -> np.ndarray:
        """The first values of its `numbering`."""
        positions = np.arange(self.rows_before, self.rows_before + count)
        return np.asarray(self.numbering["start"] + self.numbering["step"] * positions)

    def gapless(self) -> set[str]:
        stored = gapless_columns(self.fragment.metadata, [x.id for x in self.fragment.row_groups])
        return stored | {name for name, key in self.keys.items() if key.is_valid}

    def in_batches(self, schema: Any, columns: Sequence[str], n_rows: int) -> Any:
        """Its first rows, in little more memory than they take."""
        wanted, batches, position = pa.schema(map(schema.field, columns)), [], -self.skip
        size = max(_BATCH_BYTES * self.n_rows // max(self.n_bytes, 1), 1)
        ids = [group.id for group in self.fragment.row_groups]
        with self.fragment.open() as stream:
            options = {"buffer_size": _BATCH_BYTES, "pre_buffer": False}
            file = pq.ParquetFile(stream, metadata=self.fragment.metadata, **options)
            for batch in file.iter_batches(size, ids, columns, use_threads=False):
                if position + len(batch) > 0:
                    kept = batch.slice(max(-position, 0), n_rows - max(position, 0))
                    batches.append(kept.select(columns).cast(wanted))
                if (position := position + len(batch)) >= n_rows:
                    break
        return pa.Table.from_batches(batches, wanted)

    def with_keys(self, table: Any) -> Any:
        """Some of its rows, with their partition keys."""
        for name, key in self.keys.items():
            table = table.append_column(name, pa.repeat(key, len(table)))
        return table


@dataclass(frozen=True, repr=False)
class _Part:
    groups: _Groups
    schema: Any
    gapless: set[str]
    index_name: str | None
    n_rows: int

    @redacting()
    def read(self, columns: Sequence[str]) -> pd.DataFrame:
        groups, stored = self.groups, [name for name in columns if name in self.schema.names]
        try:
            if not stored:
                table = pa.table({"": pa.nulls(self.n_rows)}).select([])
            elif _list_columns(self.schema):
                table = groups.in_batches(self.schema, stored, self.n_rows)
            else:
                table = groups.fragment.to_table(self.schema, stored, use_threads=False)
        except (pa.ArrowException, OSError) as error:
            raise OSError(f"cannot read {groups.name} ({error}); restore it") from error
        rows = to_pandas(groups.with_keys(table), self.gapless)
        if self.index_name is not None and self.index_name in columns:
            rows[self.index_name] = groups.index(len(rows))
        rows = rows[list(columns)]
        rows.index += groups.rows_before + 1
        rows.attrs["file"] = groups.name
        return rows


def _row_groups(files: Sequence[File]) -> tuple[list[_Groups], Any, list[str]]:
    """The parts, a schema that suits every file, and the columns that folder names give."""
    lead = files[0]
    if not (found := data_files(files)):
        return [], None, []
    dataset = ds.dataset(found, format="parquet", filesystem=None if lead.is_local else lead.fs)
    fragments = list(dataset.get_fragments())
    groups, names = [], set(fragments[0].physical_schema.names)
    keys = partition_keys(found)
    given = [key for key in keys.column_names if key not in names]  # some writers store them too
    for k, fragment in enumerate(fragments):
        name = fragment.path if len(fragments) > 1 else lead.name
        if odd := names ^ set(fragment.physical_schema.names):
            raise ValueError(
                f"only one of {fragments[0].path} and {name} has the column "
                f"{listing(sorted(odd))}; the files must have the same columns"
            )
        groups += _joined(fragment, name, {key: keys[key][k] for key in given}, len(names))
    schemas = [fragment.physical_schema for fragment in fragments]
    return groups, pa.unify_schemas(schemas, promote_options="permissive"), keys.column_names


def _joined(fragment: Any, name: str, keys: dict[str, Any], n_columns: int) -> list[_Groups]:
    """A file's row groups, with small ones joined and large ones of vectors divided."""
    groups, ids, before, n_rows, n_bytes = [], [], 0, 0, 0
    infos, vectors = fragment.row_groups, _list_columns(fragment.physical_schema)
    for count, info in enumerate(infos, 1):
        ids.append(info.id)
        n_rows += info.num_rows
        n_bytes += max(
            info.total_byte_size,
            8 * n_columns * info.num_rows + _vector_bytes(fragment, info, vectors),
        )
        if n_rows and (n_bytes >= paths.SMALL_BYTES // 4 or count == len(infos)):
            part = fragment.subset(row_group_ids=ids)
            n_parts = min(math.ceil(n_bytes / LARGEST_PART_BYTES), n_rows) if vectors else 1
            for start, stop in itertools.pairwise(
                n_rows * k // n_parts for k in range(n_parts + 1)
            ):
                sizes = stop - start, n_bytes // n_parts
                groups.append(_Groups(part, name, keys, before + start, *sizes, start))
            ids, before, n_rows, n_bytes = [], before + n_rows, 0, 0
    return groups


def _vector_bytes(fragment: Any, info: Any, names: Sequence[str]) -> int:
    """What a row group's lists take once they are decoded."""
    if not names:
        return 0
    widths = {x: fragment.physical_schema.field(x).type.value_type.byte_width for x in names}
    columns = map(info.metadata.column, range(info.metadata.num_columns))
    return sum(x.num_values * widths.get(_ELEMENTS.sub("", x.path_in_schema), 0) for x in columns)
