"""The tasks of a lazy table's own graph, guarded so that none fails vaguely or in silence."""

import os
import sys
import traceback
from collections.abc import Collection, Iterable
from typing import Any

import dask.array as da
import numpy as np
from dask._task_spec import convert_legacy_graph
from dask.core import flatten
from dask.task_spec import Task, TaskRef
from dask.utils import ensure_dict, key_split

from dfuzzy.io.storage.chunks import NamedChunks, UnreadableChunkError
from dfuzzy.io.storage.redaction import redacting
from dfuzzy.io.storage.sources import anchor_folders
from dfuzzy.io.table import Table


class Reads:
    """Makes the arrays of a table's blocks."""

    def __init__(self, table: Table) -> None:
        arrays = [table.values, *table.columns.values()]
        merged = da.core.HighLevelGraph.merge(*(array.dask for array in arrays))
        self._folders = anchor_folders(merged) if "zarr" in sys.modules else set()
        optimized = da.optimize(merged, list(flatten([a.__dask_keys__() for a in arrays])))
        self._graph = convert_legacy_graph(ensure_dict(optimized))

    def graph(self, keys: Iterable[Any], held: Collection[Any] = ()) -> dict[Any, Any]:
        """The tasks that make `keys`, given those that are `held` or were persisted."""
        needed, wanted = {}, list(keys)
        while wanted:
            key = wanted.pop()
            if key in self._graph and key not in needed and key not in held:
                task = needed[key] = self._graph[key]
                wanted += task.dependencies
                if isinstance(task, Task) and isinstance(key, tuple):
                    read = _GuardedRead(task, self._folders)
                    needed[key] = Task(key, read, *map(TaskRef, read.needs))
        return needed


class _GuardedRead:
    """A task whose failure names its chunk. Workers log its repr, which shows no store."""

    def __init__(self, task: Any, folders: Collection[str]) -> None:
        self.task, self.needs = task, sorted(task.dependencies, key=str)
        self.folders = sorted(folders)

    def __call__(self, *values: Any) -> Any:
        with redacting():
            try:
                made = self.task(dict(zip(self.needs, values, strict=True)))
            except (UnreadableChunkError, MemoryError):
                raise
            except Exception as error:
                _name_stored_chunk(error)
                name, *index = self.task.key
                where = f"chunk {'/'.join(map(str, index))} of {key_split(name)}"
                if isinstance(error, OSError | RuntimeError):  # as codecs and stores raise
                    raise UnreadableChunkError(f"cannot read {where} ({error})") from error
                error.add_note(f"while reading {where}")
                raise
        # zarr takes a chunk that it cannot find for one that is all fill values.
        for folder in self.folders:
            if not os.path.isdir(folder):
                raise FileNotFoundError(
                    f"a worker cannot see the input {folder}; keep it on a file system or "
                    "object store that all workers share"
                )
        return made


def _name_stored_chunk(error: Exception) -> None:
    """If zarr raised the error, raise one for its own chunk, which a Dask key need not match."""
    import zarr

    for frame, _ in traceback.walk_tb(error.__traceback__):
        array, selection = (frame.f_locals.get(name) for name in ("self", "selection"))
        if isinstance(array, zarr.Array) and isinstance(selection, tuple):
            region = tuple(
                part if isinstance(part, slice) else slice(np.min(part), np.max(part) + 1)
                for part in selection
            )
            NamedChunks(array, array.chunks, repr(array.path) if array.path else "the array")[
                region
            ]
            return
