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
from dfuzzy.io.storage.remote_stage import PARQUET_ROOT
from dfuzzy.io.storage.store import ONE_PER_ROW
from dfuzzy.io.write.layout import Layers, Layout, Region, Writer, line_names
from dfuzzy.io.write.tables import Rows, riders_for

_LAYOUT_ATTRIBUTE = "dfuzzy_layout"  # what puts the rows back on their grid
_LONGEST_ENTRY = 2**26  # readers refuse a footer that has one of 100 MB, so longer ones are cut


class ParquetWriter(Writer):
    """One Parquet file."""

    def __init__(self, path: str, layout: Layout) -> None:
        self._path, self._layout, self._rows = path, layout, Rows(layout)
        self._writer: Any = None
        self.riders = riders_for(layout)

    def write(self, region: Region, layers: Layers) -> None:
        """Add a block as a row group."""
        rows = as_arrow(self._rows.of(region, layers))
        if self._writer is None:
            options = encodings(rows.schema, self._layout.lines)
            self._writer = pq.ParquetWriter(self._path, rows.schema, **options)
        self._writer.write_table(rows.cast(self._writer.schema), row_group_size=len(rows))

    def seal(self, attributes: Mapping[str, str]) -> None:
        """Put the attributes in the footer."""
        self._writer.add_key_value_metadata(footer(attributes, self._layout, self._rows))

    def close(self) -> None:
        """Close the file."""
        if self._writer is not None:
            self._writer.close()


def as_arrow(rows: Any) -> Any:
    """A DataFrame as a table without pandas' notes."""
    return pa.Table.from_pandas(rows, preserve_index=False, nthreads=1).replace_schema_metadata()


def encodings(schema: Any, lines: Sequence[str]) -> dict[str, Any]:
    """How columns are stored. Fractions never repeat, so a dictionary would only cost time."""
    return {"use_dictionary": [name for name in schema.names if name not in set(lines[1:])]}


def footer(
    attributes: Mapping[str, str], layout: Layout, rows: Rows, **more: Any
) -> dict[str, str]:
    """A footer's entries, for the attributes and the layout."""
    entries = {
        "dims": layout.dims,
        "blocks": layout.grid,
        "layers": layout.names,
        "clusters": layout.n_clusters,
        "coords": {name: [x.dims, x.attrs] for name, x in rows.coords.items()},
        "mappings": {name: x.attrs for name, x in rows.mappings.items()},
    }
    text = json.dumps(
        entries | more, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x)
    )
    return {
        f"{name}+{start}" if start else name: value[start : start + _LONGEST_ENTRY]
        for name, value in {**attributes, _LAYOUT_ATTRIBUTE: text}.items()
        for start in range(0, len(value), _LONGEST_ENTRY)
    }


def part_name(number: int, counts: Sequence[int]) -> str:
    """The file of a block, on a grid of so many. Readers take a folder's files by their names."""
    return f"part-{number:0{len(str(math.prod(counts)))}}.parquet"


def _inside(folder: File, name: str) -> File:
    return File(folder.fs, f"{folder.path.rstrip('/')}/{name}", f"{folder.name.rstrip('/')}/{name}")


def read_attributes(file: File) -> dict[str, str]:
    """The footer's entries."""
    file = _inside(file, PARQUET_ROOT) if file.fs.isdir(file.path) else file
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
    counts, is_folder = tuple(map(len, grid)), "gapless" in layout
    with (_inside(file, part_name(0, counts)) if is_folder else file).open() as stream:
        stored = pq.ParquetFile(stream)
        if stored.num_row_groups != (1 if is_folder else math.prod(counts)):
            raise ValueError(f"{file.name} was changed since dfuzzy wrote it; write it again")
        sample = pa.Table.from_batches([next(stored.iter_batches(1000))])
        gapless = gapless_columns(stored.metadata, range(stored.num_row_groups))
        gapless.intersection_update(layout.get("gapless", gapless))
    first = to_pandas(sample, gapless)

    def lazy(names: Sequence[str]) -> Any:
        dtype = cells.array_dtype(first[names[0]])
        return da.map_blocks(
            functools.partial(_read_block, file, is_folder, grid, names, dtype),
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
    file: File, is_folder: bool, grid: Any, names: Sequence[str], dtype: Any, block_id: Any = None
) -> np.ndarray:
    index = block_id[:-1]
    group = int(np.ravel_multi_index(index, counts := tuple(map(len, grid))))
    if is_folder:
        file, group = _inside(file, part_name(group, counts)), 0
    with file.open() as stream:
        rows = to_pandas(pq.ParquetFile(stream).read_row_group(group, list(names)))
    shape = [lengths[k] for lengths, k in zip(grid, index, strict=True)]
    return np.stack([cells.as_array(rows[name], dtype).reshape(shape) for name in names], axis=-1)
