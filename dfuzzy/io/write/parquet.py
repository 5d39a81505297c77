"""Results as Parquet: a row group for each block, and the model in the footer."""

import functools
import json
import math
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dfuzzy.io.dataframes import cells
from dfuzzy.io.dataframes.foreign import to_pandas
from dfuzzy.io.ranks import line_dim
from dfuzzy.io.read.formats.parquet import gapless_columns
from dfuzzy.io.storage.paths import File
from dfuzzy.io.storage.store import ONE_PER_ROW
from dfuzzy.io.write.layout import Layers, Layout, Region, Writer, line_names
from dfuzzy.io.write.tables import Rows

_LAYOUT_ATTRIBUTE = "dfuzzy_layout"  # what puts the rows back on their grid
_LONGEST_ENTRY = 2**26  # readers refuse a footer that has one of 100 MB, so longer ones are cut


class ParquetWriter(Writer):
    """One Parquet file."""

    def __init__(self, path: str, layout: Layout) -> None:
        self._path, self._layout, self._rows = path, layout, Rows(layout)
        self._writer: Any = None
        self.riders = self._rows.riders

    def write(self, region: Region, layers: Layers) -> None:
        """Add a block as a row group."""
        rows = pa.Table.from_pandas(self._rows.of(region, layers), preserve_index=False)
        rows = rows.replace_schema_metadata()
        if self._writer is None:
            layered = set(self._layout.lines[1:])
            repeating = [name for name in rows.column_names if name not in layered]
            self._writer = pq.ParquetWriter(self._path, rows.schema, use_dictionary=repeating)
        self._writer.write_table(rows.cast(self._writer.schema), row_group_size=len(rows))

    def seal(self, attributes: Mapping[str, str]) -> None:
        """Put the attributes in the footer."""
        layout, rows = self._layout, self._rows
        described = {
            "dims": layout.dims,
            "blocks": layout.grid,
            "layers": layout.names,
            "clusters": layout.n_clusters,
            "coords": {name: [x.dims, x.attrs] for name, x in rows.coords.items()},
            "mappings": {name: x.attrs for name, x in rows.mappings.items()},
        }
        text = json.dumps(
            described, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x)
        )
        entries = {
            f"{name}+{start}" if start else name: value[start : start + _LONGEST_ENTRY]
            for name, value in {**attributes, _LAYOUT_ATTRIBUTE: text}.items()
            for start in range(0, len(value), _LONGEST_ENTRY)
        }
        self._writer.add_key_value_metadata(entries)

    def close(self) -> None:
        """Close the file."""
        if self._writer is not None:
            self._writer.close()


def read_attributes(file: File) -> dict[str, str]:
    """The footer's entries."""
    if not file.fs.isfile(file.path):
        return {}
    with file.open() as stream:
        found = pq.read_metadata(stream).metadata or {}
    entries = {k.decode(): x.decode() for k, x in found.items() if k.startswith(b"dfuzzy")}
    for name in list(entries):
        while name in entries and (rest := entries.pop(f"{name}+{len(entries[name])}", "")):
            entries[name] += rest
    return entries


def open_layers(file: File) -> Any:
    """A result's layers and coordinates, lazily, in the input's shape."""
    import dask.array as da
    import xarray as xr

    layout = json.loads(read_attributes(file)[_LAYOUT_ATTRIBUTE])
    dims, grid = layout["dims"], tuple(map(tuple, layout["blocks"]))
    with file.open() as stream:
        stored = pq.ParquetFile(stream)
        if stored.num_row_groups != math.prod(map(len, grid)):
            raise ValueError(f"{file.name} was changed since dfuzzy wrote it; write it again")
        sample = pa.Table.from_batches([next(stored.iter_batches(1000))])
        gapless = gapless_columns(stored.metadata, range(stored.num_row_groups))
    first = to_pandas(sample, gapless)

    def lazy(names: Sequence[str]) -> Any:
        dtype = cells.array_dtype(first[names[0]])
        return da.map_blocks(
            functools.partial(_read_block, file, grid, names, dtype),
            name=f"read-{uuid.uuid4().hex}",
            chunks=(*grid, (len(names),)),
            meta=np.empty((0,) * (len(grid) + 1), dtype),
        )

    variables = {}
    coords = {name: xr.Variable((), 0, attrs) for name, attrs in layout["mappings"].items()}
    mapping = {"grid_mapping": next(iter(coords))} if coords else {}
    for layer in layout["layers"]:
        values = lazy(names := line_names(layer, layout["clusters"]))
        first = first.drop(columns=names)
        variable = xr.Variable((*dims, line_dim(layer)), values, mapping)
        variables[layer] = variable[..., 0] if layer in ONE_PER_ROW else variable
    for name in first:
        if name in layout["coords"] or name not in dims:
            own, attrs = layout["coords"].get(name, (dims, {}))
            column = xr.Variable(dims, lazy([name])[..., 0], attrs)
            coords[name] = column.isel({dim: 0 for dim in dims if dim not in own})
    return xr.Dataset(variables, coords)


def _read_block(
    file: File, grid: Any, names: Sequence[str], dtype: Any, block_id: Any = None
) -> np.ndarray:
    index = block_id[:-1]
    with file.open() as stream:
        group = int(np.ravel_multi_index(index, tuple(map(len, grid))))
        rows = to_pandas(pq.ParquetFile(stream).read_row_group(group, list(names)))
    shape = [lengths[k] for lengths, k in zip(grid, index, strict=True)]
    return np.stack([cells.as_array(rows[name], dtype).reshape(shape) for name in names], axis=-1)
