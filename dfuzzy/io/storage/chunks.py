"""Reading arrays that lie in a store, a whole block at a time."""

import itertools
import math
import sys
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dfuzzy.io import grid

_MOST_CHUNKS = 2**16  # along an axis
_FETCH = "fetch"  # names the tasks that read over a network


class UnreadableChunkError(OSError):
    """A part of the input could not be read or decoded."""


@dataclass(repr=False)  # a store's repr may hold credentials, and workers log failed tasks
class NamedChunks:
    """An array whose failed reads name the stored chunk at fault."""

    array: Any
    chunk_shape: Sequence[int]
    name: str

    def __post_init__(self) -> None:
        self.shape, self.dtype, self.ndim = self.array.shape, self.array.dtype, self.array.ndim

    @classmethod
    def of_zarr(cls, source: Any) -> Any:
        """`source` with the names of the zarr array that it reads, if it reads all of one."""
        from dfuzzy.io.storage.presence import zarr_array_in

        array = zarr_array_in(source)
        if array is None or array.shape != source.shape:
            return source
        return cls(source, array.chunks, repr(array.path) if array.path else "the array")

    def __getitem__(self, region: Any) -> np.ndarray:
        try:
            return np.asarray(self.array[region])
        except (FileNotFoundError, MemoryError):
            raise
        except Exception as error:
            if math.prod(self.chunk_shape) == 1:  # it is stored in one piece
                raise UnreadableChunkError(f"cannot read {self.name} ({error})") from error
            self._find_fault(region)
            raise

    def _find_fault(self, region: Any) -> None:
        indices = []
        for part, size, step in zip(region, self.shape, self.chunk_shape, strict=False):
            read = range(size)[part] if isinstance(part, slice) else np.ravel(part).tolist()
            indices.append(sorted({position // step for position in read}))
        for index in itertools.product(*indices):
            steps = zip(index, self.chunk_shape, strict=False)
            try:
                np.asarray(self.array[tuple(slice(i * n, (i + 1) * n) for i, n in steps)])
            except Exception as error:
                raise UnreadableChunkError(
                    f"cannot read chunk {'/'.join(map(str, index))} of {self.name} ({error}); "
                    "restore it, or write it again"
                ) from error


def is_fetched(array: Any) -> bool:
    """Whether a Dask array comes from `lazy_blocks` of a store on a network."""
    return any(name.startswith(f"{_FETCH}-") for name in array.dask.layers)


def lazy_blocks(
    array: Any,
    chunk_shape: Sequence[int],
    sample_axes: Sequence[int],
    row_bytes: int,
    sizing: grid.Sizing,
    name: str,
) -> Any:
    """A Dask array whose tasks read whole stored chunks, with all their features if they fit."""
    import dask.array as da

    if 0 in array.shape:
        return np.empty(array.shape, array.dtype)
    # Joined beforehand, because a list of a billion one-row chunks would itself fill the memory.
    steps = zip(array.shape, chunk_shape, strict=True)
    stored = grid.regular(
        array.shape, [n * math.ceil(size / n / _MOST_CHUNKS) for size, n in steps]
    )
    blocks = grid.grouped(tuple(stored[axis] for axis in sample_axes), row_bytes, sizing)
    by_axis = dict(zip(sample_axes, blocks, strict=True))
    if grid.needs_slabs(blocks, row_bytes, sizing):
        features = [axis for axis in range(array.ndim) if axis not in by_axis]
        each = math.prod(grid.largest(blocks)) * array.dtype.itemsize
        parts = grid.joined(tuple(stored[axis] for axis in features), sizing.step_bytes // each)
        by_axis |= zip(features, parts, strict=True)
    verb = "read"
    if "zarr" in sys.modules:
        from dfuzzy.io.storage.decoding import DirectArray
        from dfuzzy.io.storage.presence import insisting, is_far

        verb = _FETCH if is_far(array) else verb
        array = insisting(array, DirectArray)
    return da.from_array(
        NamedChunks(array, chunk_shape, name),
        tuple(by_axis.get(axis, -1) for axis in range(array.ndim)),
        name=f"{verb}-{uuid.uuid4().hex}",  # a hash of the store would not notice new contents
        fancy=False,
        inline_array=True,
        meta=np.empty((0,) * array.ndim, array.dtype),
    )
