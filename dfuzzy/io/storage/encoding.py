"""Storing whole chunks of the zarr arrays that dfuzzy makes, straight from a task's own buffers.

zarr's own writes copy each chunk three times, partly on the one thread of its event loop. Here a
chunk is compressed where it lies, and is on its way to the store while the next is computed.
"""

import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any

import numpy as np

_MOST_UNDERWAY = 2**25  # bytes, for each thread
_LEVEL = 5
_thread = threading.local()


@dataclass(frozen=True)
class StoredLayer:
    """An array whose chunks are stored as (lines, *samples), wherever its axis of lines is."""

    name: str
    dtype: np.dtype
    fill: float
    line_axis: int | None  # None if it has none

    def codecs(self, n_sample_axes: int) -> dict[str, Any]:
        """The arguments of `zarr.create_array` that describe what `encode` does."""
        from zarr.codecs import BloscCodec, TransposeCodec

        others = [axis for axis in range(n_sample_axes + 1) if axis != self.line_axis]
        return {
            "filters": [TransposeCodec(order=(self.line_axis, *others))] if self.line_axis else [],
            "compressors": BloscCodec(cname="lz4", clevel=_LEVEL, shuffle="shuffle"),
        }

    def key(self, index: Sequence[int]) -> str:
        """Where the chunk at this index of the sample axes is stored."""
        index = list(index)
        if self.line_axis is not None:
            index.insert(self.line_axis, 0)
        return "/".join([self.name, "c", *map(str, index)])

    def encode(self, values: np.ndarray, chunk_shape: Sequence[int]) -> bytes | None:
        """A chunk's bytes, from (lines, *samples); None if it holds only fill."""
        from numcodecs import Blosc

        if self._is_fill(values.flat[0]) and self._is_fill(values):
            return None
        if values.shape[1:] != tuple(chunk_shape):  # at the array's edge
            whole = np.full((len(values), *chunk_shape), self.fill, self.dtype)
            whole[tuple(map(slice, values.shape))] = values
            values = whole
        stored = np.ascontiguousarray(values, self.dtype.newbyteorder("<"))
        return bytes(Blosc("lz4", _LEVEL, Blosc.SHUFFLE).encode(stored))

    def _is_fill(self, values: Any) -> bool:
        return bool(np.all(np.isnan(values) if np.isnan(self.fill) else values == self.fill))


@contextlib.contextmanager
def sending() -> Iterator[None]:
    """Within this, `send` does not wait for the store. On leaving it, all has arrived."""
    underway = _thread.underway = deque[tuple[Future[None], int]]()
    try:
        yield
        for future, _ in underway:
            future.result()
    finally:
        wait([future for future, _ in underway])  # after an error too, so that nothing comes late


def send(store: Any, key: str, encoded: bytes) -> None:
    """Start to store an object, within `sending`."""
    from zarr.core.buffer import cpu
    from zarr.core.sync import sync

    async def own_loop() -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()

    storing, underway = store.set(key, cpu.Buffer.from_bytes(encoded)), _thread.underway
    underway.append((asyncio.run_coroutine_threadsafe(storing, sync(own_loop())), len(encoded)))
    while underway and (underway[0][0].done() or sum(n for _, n in underway) > _MOST_UNDERWAY):
        underway.popleft()[0].result()
