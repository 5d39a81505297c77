"""Reading a whole stored chunk of a zarr array in the task's own thread, without a copy.

zarr decodes a chunk into one fresh buffer and copies it to another, on the one thread of its event
loop. Whatever is not a whole chunk with one compressor is left to it, and so are all errors.
"""

import contextlib
from typing import Any

import numpy as np
import zarr
from numcodecs import Blosc, Zstd
from zarr.codecs import BloscCodec, BytesCodec, ZstdCodec
from zarr.core.sync import sync

_DECODERS = {ZstdCodec: Zstd, BloscCodec: Blosc, Zstd: Zstd, Blosc: Blosc}


class DirectArray(zarr.Array):  # type: ignore[type-arg]
    """An array whose whole chunks come read-only."""

    def __getitem__(self, selection: Any) -> Any:
        index, decoder = self._chunk_index(selection), self._decoder()
        if index is None or decoder is None:
            return super().__getitem__(selection)
        stored = sync((self.store_path / self.metadata.encode_chunk_key(index)).get())
        if stored is not None:
            with contextlib.suppress(RuntimeError, ValueError):
                chunk = np.frombuffer(decoder().decode(stored.as_numpy_array()), self.dtype)
                ends = np.subtract(self.shape, np.multiply(index, self.chunks))
                return np.ascontiguousarray(chunk.reshape(self.chunks)[tuple(map(slice, ends))])
        return super().__getitem__(selection)

    def _chunk_index(self, selection: Any) -> tuple[int, ...] | None:
        """Which chunk a selection is, if it is exactly one."""
        if not (isinstance(selection, tuple) and len(selection) == self.ndim > 0):
            return None
        index = []
        for part, size, step in zip(selection, self.shape, self.chunks, strict=True):
            if not isinstance(part, slice) or not (taken := range(size)[part]):
                return None
            index.append(taken[0] // step)
            if taken != range(size)[index[-1] * step :][:step]:
                return None
        return tuple(index)

    def _decoder(self) -> Any:
        """The codec that alone turns a chunk into numbers in C order, if there is one."""
        metadata: Any = self.metadata
        if metadata.zarr_format == 2:
            is_plain, codecs = metadata.order == "C" and not metadata.filters, [metadata.compressor]
        else:
            first, *codecs = metadata.codecs
            is_plain = first == BytesCodec(endian=None) or first == BytesCodec()  # of this machine
        is_plain = is_plain and self.dtype.kind in "iuf" and len(codecs) == 1
        return _DECODERS.get(type(codecs[0])) if is_plain else None
