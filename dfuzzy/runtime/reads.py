"""The tasks of a lazy table's own graph, with their annotations, and failures that say where."""

from collections.abc import Collection, Iterable
from typing import Any

from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Task, TaskRef
from dask.utils import key_split

from dfuzzy.io.storage.chunks import UnreadableChunkError
from dfuzzy.io.storage.redaction import redacting
from dfuzzy.io.table import Table
from dfuzzy.io.tasks import Graph, annotated_layers, tasks_of

_PLACING = ("workers", "resources")


class Reads:
    """Makes the arrays of a table's blocks."""

    def __init__(self, table: Table) -> None:
        arrays = [table.values, *table.columns.values()]
        self._annotations: dict[str, dict[Any, Any]] = {}
        for layer in annotated_layers(arrays):
            for name, value in layer.annotations.items():
                by_key = self._annotations.setdefault(name, {})
                by_key.update({key: value(key) if callable(value) else value for key in layer})
        tasks = tasks_of(arrays, fuse=not self._annotations)  # fused tasks get other keys
        self._graph = {key: x for key, x in tasks.items() if not isinstance(x, TaskRef)}
        self._placed = {key for name in _PLACING for key in self._annotations.get(name, ())}
        for key in self._placed.intersection(flatten([array.__dask_keys__() for array in arrays])):
            self._set_free(key)

    def _set_free(self, key: Any) -> None:
        """Make a block where its user says under another key, so that any worker can keep it."""
        if isinstance(task := self._graph.get(key), Task):
            made = (f"placed-{key[0]}", *key[1:])
            self._graph[made] = task.substitute({}, key=made)
            self._graph[key] = Task(key, _same, TaskRef(made))
            for by_key in self._annotations.values():
                by_key[made] = by_key.pop(key, None)
            self._placed ^= {key, made}

    def graph(self, keys: Iterable[Any], held: Collection[Any] = ()) -> Graph:
        """The tasks that make `keys`, given those that are `held` or were persisted."""
        needed, wanted = {}, list(keys)
        while wanted:
            key = wanted.pop()
            if key in self._graph and key not in needed and key not in held:
                task = needed[key] = self._graph[key]
                wanted += task.dependencies
                if isinstance(task, Task) and isinstance(key, tuple):
                    read = _GuardedRead(task)
                    needed[key] = Task(key, read, *map(TaskRef, read.needs))
        return needed

    def annotated(self, graph: Graph, worker: str | None = None) -> HighLevelGraph:
        """A graph for a cluster. Tasks that their user has not placed prefer `worker`."""
        given = {
            name: {key: by_key[key] for key in graph if key in by_key}
            for name, by_key in self._annotations.items()
        }
        if worker:
            free = graph.keys() - self._placed
            for name, value in {"workers": [worker], "allow_other_workers": True}.items():
                given[name] = given.get(name, {}) | dict.fromkeys(free, value)
        layer = MaterializedLayer(graph, {name: values.get for name, values in given.items()})
        return HighLevelGraph({"pass": layer}, {"pass": set()})


def _same(value: Any) -> Any:
    return value


class _GuardedRead:
    """A task whose failure names its chunk. Workers log its repr, which shows no store."""

    def __init__(self, task: Any) -> None:
        self.task, self.needs = task, sorted(task.dependencies, key=str)

    def __call__(self, *values: Any) -> Any:
        with redacting():
            try:
                return self.task(dict(zip(self.needs, values, strict=True)))
            except (UnreadableChunkError, FileNotFoundError, MemoryError):
                raise
            except Exception as error:
                name, *index = self.task.key
                where = f"chunk {'/'.join(map(str, index))} of {key_split(name)}"
                if isinstance(error, OSError | RuntimeError):  # as codecs and stores raise
                    raise UnreadableChunkError(f"cannot read {where} ({error})") from error
                error.add_note(f"while reading {where}")
                raise
