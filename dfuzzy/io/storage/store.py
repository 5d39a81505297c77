"""The zarr group that holds a model or a result."""

import math
import os
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from dfuzzy.io import grid
from dfuzzy.io.frames import Frame
from dfuzzy.io.ranks import LABEL_LAYERS, line_dim
from dfuzzy.io.storage.encoding import StoredLayer, send, sending
from dfuzzy.io.storage.paths import is_remote
from dfuzzy.io.storage.redaction import redacting
from dfuzzy.io.storage.times import lazy_times_as_numbers
from dfuzzy.io.table import Table
from dfuzzy.kernels.packing import as_bytes
from dfuzzy.kernels.sweep import Block

ONE_PER_ROW = ("label", "uncertainty")
PRECISIONS = ("float32", "float64", "uint8")
_CHUNK_BYTES = 2**24
PACKED_ONE, PACKED_MISSING = 254, 255
_OUR_MARKER = "Object at .dfuzzy"  # zarr warns of the file that marks an unfinished write
UNSEEN = (
    "a worker cannot see the output; write to a file system or object store that all workers share"
)
MEANINGS = {
    "label": "cluster number, or -1 for none",
    "membership": "share of the sample in each cluster",
    "typicality": "how typical the sample is of each cluster",
    "top_label": "the sample's best clusters, in order, or -1 for none",
    "top_membership": "share of the sample in each of its best clusters",
    "uncertainty": "entropy of the memberships, from 0 (crisp) to 1 (uniform)",
}


def on_stored_chunks(table: Table, result_bytes: int) -> tuple[Table, tuple[int, ...]]:
    """A result's chunks, and the table in blocks of whole ones, so that no two tasks share one."""
    shape = table.sample_shape
    if not table.is_lazy:
        length = _CHUNK_BYTES // (result_bytes * math.prod(shape[1:]))
        return table, (min(max(length, 1), shape[0]), *shape[1:])
    blocks = table.on_samples(table.values.chunks)
    block_shape, chunk_shape = grid.tiling(
        shape, grid.largest(blocks), max(_CHUNK_BYTES // result_bytes, 1)
    )
    wanted = grid.regular(shape, block_shape)
    return table if wanted == blocks else table.regridded(wanted), chunk_shape


@dataclass(frozen=True)
class LayerWriter:
    """Writes blocks of layers into arrays that exist. It travels to the workers."""

    url: str = field(repr=False)
    storage_options: Mapping[str, Any] = field(repr=False)
    sample_shape: tuple[int, ...]
    chunk_shape: tuple[int, ...]
    layers: Sequence[StoredLayer]

    def parts(self, block: Block) -> Iterator[Block]:
        """The rows of each stored chunk in a block. When they run out, all is in the store."""
        _, shape = self._box(*block.positions(np.array([0, len(block.values) - 1])))
        cut = [axis for axis, step in enumerate(self.chunk_shape) if step < shape[axis]]
        axis = max(cut, default=0)  # the chunks have length 1 along those before it
        whole = math.prod(shape[axis:])
        step = self.chunk_shape[axis] * math.prod(shape[axis + 1 :])
        with redacting(), sending():
            if not (is_remote(self.url) or os.path.isdir(f"{self.url}/{self.layers[0].name}")):
                raise FileNotFoundError(UNSEEN)
            for first in range(0, len(block.values), whole):
                for start in range(first, first + whole, step):
                    yield _part(block, start, min(start + step, first + whole))

    @redacting()
    def write(self, first: int, last: int, layers: Mapping[str, np.ndarray]) -> None:
        """Store (lines, rows) arrays of one of `parts`, from the row `first` to the row `last`."""
        corner, shape = self._box(first, last)
        index, offset = np.divmod(corner, self.chunk_shape)
        if offset.any() or np.greater(shape, self.chunk_shape).any():
            raise AssertionError("a part must be one stored chunk, or writers would collide")
        store = _store(self.url, self.storage_options)
        for layer in self.layers:
            values = layers[layer.name].reshape(-1, *shape)
            if layer.dtype == np.uint8:
                values = as_bytes(values, PACKED_ONE, PACKED_MISSING)
            if encoded := layer.encode(values, self.chunk_shape):
                send(store, layer.key(index.tolist()), encoded)

    def _box(self, first: int, last: int) -> tuple[list[int], list[int]]:
        """The corner and the shape of the box between two rows."""
        start, end = np.transpose(np.unravel_index([first, last], self.sample_shape))
        return start.tolist(), (end - start + 1).tolist()

    @redacting()
    def write_coordinates(self, first: int, columns: Mapping[str, np.ndarray]) -> None:
        """Store a table's identifiers, from the row `first`."""
        for name, values in columns.items():
            self._open(name)[first : first + len(values)] = values

    def _open(self, name: str) -> Any:
        import zarr

        try:
            return zarr.open_array(_store(f"{self.url}/{name}", self.storage_options), mode="r+")
        except FileNotFoundError as error:
            raise FileNotFoundError(UNSEEN) from error


def _part(block: Block, start: int, stop: int) -> Block:
    """Whole runs of a block, or some rows of one run, which keep their positions."""
    runs = block.positions(np.arange(start, stop, block.run_length))
    return replace(block.take(slice(start, stop)), run_starts=runs)


class ResultGroup:
    """A group being written. It has no root, and so cannot be opened, until it is sealed."""

    def __init__(self, url: str, storage_options: Mapping[str, Any]) -> None:
        self._url, self._options = url, dict(storage_options)
        self._attributes: dict[str, Any] = {}

    def add_variables(
        self, variables: Mapping[str, Any], coords: Mapping[Hashable, Any], later: int = 0
    ) -> dict[str, Any]:
        """Write the small variables, and coordinates of any size.

        With `later`, lazy ones only get their arrays, in chunks that long, and are returned.
        """
        import xarray as xr
        import zarr
        from zarr.core.sync import sync

        dataset = xr.Dataset(coords=coords)
        stacked = [
            n for n in dataset.dims if dataset.get_index(n).nlevels > 1 if n in dataset.indexes
        ]
        dataset = dataset.reset_index(stacked).assign(variables)
        storable = {name: _storable(variable) for name, variable in dataset.variables.items()}
        dataset = xr.Dataset(storable).set_coords(list(dataset.coords))
        lazy = {str(k): x for k, x in dataset.variables.items() if later and x.chunks}
        for variable in lazy.values():
            variable.data = variable.data.rechunk(later, method="tasks")
        store, now = _store(self._url, self._options), cast(Any, not later)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", _OUR_MARKER)
            dataset.to_zarr(store, mode="a", zarr_format=3, consolidated=False, compute=now)
        group = zarr.open_group(store, mode="r+")
        self._attributes = dict(group.attrs)
        sync(group.store.delete("zarr.json"))
        return {name: variable.data for name, variable in lazy.items()}

    def add_layers(
        self,
        names: Sequence[str],
        precision: str,
        frame: Frame,
        shape: tuple[int, ...],
        chunk_shape: tuple[int, ...],
        n_lines: int,
    ) -> LayerWriter:
        """Create empty layers, whose unwritten parts read as missing."""
        import zarr

        layers = []
        for name in names:
            axes = list(zip(map(str, frame.dims), shape, chunk_shape, strict=True))
            if name not in ONE_PER_ROW:
                axes.insert(frame.cluster_axis, (line_dim(name), n_lines, n_lines))
            dims, sizes, chunks = zip(*axes, strict=True)
            attributes: dict[str, Any] = {"long_name": MEANINGS[name], **frame.attrs}
            dtype, fill = ("int32", -1) if name in LABEL_LAYERS else (precision, np.nan)
            if dtype == "uint8":
                fill = PACKED_MISSING
                attributes |= {"scale_factor": 1 / PACKED_ONE, "_FillValue": fill}
            line_axis = None if name in ONE_PER_ROW else frame.cluster_axis
            layers.append(StoredLayer(name, np.dtype(dtype), fill, line_axis))
            zarr.create_array(
                _store(f"{self._url}/{name}", self._options),
                shape=sizes,
                chunks=chunks,
                dtype=dtype,
                fill_value=fill,
                dimension_names=dims,
                attributes=attributes,
                **layers[-1].codecs(len(shape)),
            )
        return LayerWriter(self._url, self._options, shape, chunk_shape, layers)

    def seal(self, attributes: Mapping[str, str]) -> None:
        """Write the root, last of all."""
        import zarr

        group = zarr.open_group(
            _store(self._url, self._options),
            mode="a",
            zarr_format=3,
            attributes=self._attributes | dict(attributes),
        )
        with warnings.catch_warnings():
            # xarray warns of a store without it, and HTTP cannot list one.
            warnings.filterwarnings("ignore", f"Consolidated metadata|{_OUR_MARKER}")
            zarr.consolidate_metadata(group.store)


@redacting()
def read_attributes(path: Any, storage_options: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The attributes of a group's root."""
    import zarr

    try:
        node = zarr.open(
            os.fspath(path), mode="r", storage_options=dict(storage_options or {}) or None
        )
    except (FileNotFoundError, NotADirectoryError) as error:
        raise FileNotFoundError(f"there is no finished zarr store at {path}") from error
    return dict(node.attrs)


def _store(url: str, storage_options: Mapping[str, Any]) -> Any:
    """A store to write to."""
    from zarr.storage import LocalStore

    from dfuzzy.io.storage.literal import LiteralStore

    return LiteralStore.from_url(url, dict(storage_options)) if is_remote(url) else LocalStore(url)


def _storable(variable: Any) -> Any:
    """A variable without its source's chunks and codecs, and with text of any length."""
    variable = lazy_times_as_numbers(variable.to_base_variable())
    encoding = {k: v for k, v in variable.encoding.items() if k in ("units", "calendar")}
    if variable.dtype.kind in "US":
        variable = variable.astype(f"U{variable.dtype.itemsize}").astype(np.dtypes.StringDType())
    if variable.chunks:
        variable = variable.chunk(
            dict(zip(variable.dims, grid.largest(variable.chunks), strict=True))
        )
    variable = variable.copy(deep=False)
    variable.encoding = encoding
    return variable
