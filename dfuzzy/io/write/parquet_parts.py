"""Results as a folder of Parquet files, one for each block, which the workers write."""

import os
import posixpath
import re
import uuid
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dfuzzy.io.storage.paths import File, Options
from dfuzzy.io.storage.redaction import redacting
from dfuzzy.io.storage.remote_stage import PARQUET_ROOT
from dfuzzy.io.storage.store import UNSEEN
from dfuzzy.io.write.layout import Layers, Layout, Region
from dfuzzy.io.write.parquet import as_arrow, encodings, footer, part_name
from dfuzzy.io.write.tables import Rows


class PartsWriter:
    """Writes a part from wherever its block is. It travels to the workers."""

    def __init__(self, url: str, storage_options: Options, layout: Layout) -> None:
        self._url, self._options, self._rows = url, storage_options, Rows(layout, travels=True)
        self._edges = [np.cumsum((0, *lengths)) for lengths in layout.grid]
        if self._file("").is_local:
            os.makedirs(url)

    @redacting()
    def write(self, first: int, layers: Layers) -> dict[str, np.ndarray]:
        """Store the block that starts at the row `first`; give its schema and its columns' gaps."""
        corner = np.unravel_index(first, [edges[-1] for edges in self._edges])
        index = [int(x.searchsorted(start)) for x, start in zip(self._edges, corner, strict=True)]
        region: Region = tuple(
            slice(*x[k : k + 2].tolist()) for x, k in zip(self._edges, index, strict=True)
        )
        counts = [len(edges) - 1 for edges in self._edges]
        rows, stored = as_arrow(self._rows.of(region, layers)), pa.BufferOutputStream()
        pq.write_table(rows, stored, len(rows), **encodings(rows.schema, self._rows.lines))
        self._put(part_name(int(np.ravel_multi_index(index, counts)), counts), stored.getvalue())
        return {
            "schema": np.frombuffer(rows.schema.serialize(), np.uint8),
            "gaps": np.array([column.null_count for column in rows.columns]),
        }

    @redacting()
    def seal(self, layout: Layout, found: Mapping[str, Any], attributes: Mapping[str, str]) -> None:
        """Write the file that holds the model, last of all. `found` is what the parts gave."""
        schema, stored = pa.ipc.read_schema(pa.py_buffer(found["schema"])), pa.BufferOutputStream()
        gapless = [name for name, gaps in zip(schema.names, found["gaps"], strict=True) if not gaps]
        with pq.ParquetWriter(stored, schema) as writer:
            writer.add_key_value_metadata(footer(attributes, layout, self._rows, gapless=gapless))
        self._put(PARQUET_ROOT, stored.getvalue())

    def _file(self, name: str) -> File:
        return File.at(f"{self._url}/{name}", self._options)

    def _put(self, name: str, stored: Any) -> None:
        """A file appears whole or not at all, since its task may run twice at once."""
        if not (file := self._file(name)).is_local:
            file.fs.pipe_file(file.path, stored.to_pybytes())
            return
        if not os.path.isdir(self._url):
            raise FileNotFoundError(UNSEEN)
        with open(partial := f"{self._url}/.{uuid.uuid4().hex}", "wb") as stream:
            stream.write(stored)
        os.replace(partial, file.path)


def holds_only_parts(folder: File) -> bool:
    """Whether nothing was added to a folder of parts."""
    names = (posixpath.basename(x.rstrip("/")) for x in folder.fs.ls(folder.path, detail=False))
    return all(re.fullmatch(rf"part-\d+\.parquet|{PARQUET_ROOT}|\..*", name) for name in names)
