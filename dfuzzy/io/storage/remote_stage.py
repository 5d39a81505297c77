"""Publishing in an object store, by copying. A copy that is cut off is finished later."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from dfuzzy.io.storage.stage import Stage

ROOT = "zarr.json"  # without it, a store cannot be opened
PARQUET_ROOT = "_common_metadata"  # the same for a folder of Parquet parts
_ROOTS = {ROOT, PARQUET_ROOT}
UNFINISHED = ".dfuzzy-unfinished"  # in a folder of ours that is being filled
_WHOLE = "/whole"  # the stage is complete, and the destination may have been touched
_REQUESTS = 32  # at a time


class RemoteStage(Stage):
    """A stage in a store that cannot rename, but shows an object whole or not at all."""

    pause = 1.0

    @contextlib.contextmanager
    def in_place(self) -> Iterator[None]:
        """Clear the destination, to be filled as a folder. It needs the turn."""
        marker = f"{self.destination}/{UNFINISHED}"
        self.fs.pipe_file(marker, b"")
        self._each(self._unlink, {f"{self.destination}/{root}" for root in _ROOTS})
        self._each(self._unlink, set(self._files(self.destination)) - {marker})
        yield
        self._unlink(marker)

    def publish(self) -> None:
        """What opens the result leaves first and comes last."""
        self.fs.pipe_file(self.path + _WHOLE, b"")
        if self.fs.isfile(self.new):
            stale, fresh = self.sidecars(self.folder), self.sidecars(f"{self.path}/new")
            for name in (self.name, *stale) if stale or fresh else ():
                self._unlink(f"{self.folder}/{name}")
            for name in (*fresh, self.name):
                self.fs.cp_file(f"{self.path}/new/{name}", f"{self.folder}/{name}")
        else:

            def copy(key: str) -> None:
                self.fs.cp_file(f"{self.new}/{key}", f"{self.destination}/{key}")

            keys = {file.removeprefix(f"{self.new}/") for file in self._files(self.new)}
            with self.in_place():
                self._each(copy, keys - _ROOTS)
                self._each(copy, keys & _ROOTS)

    def _is_cut_off(self) -> bool:
        return self._exists(self.path + _WHOLE) and (
            not self._exists(self.destination) or is_unfinished(self._names(self.destination))
        )

    def _recover(self) -> None:
        self.publish()

    def _names(self, folder: str) -> list[str]:
        self.fs.invalidate_cache()
        return [path.rstrip("/").rpartition("/")[2] for path in self.fs.ls(folder, detail=False)]

    def _files(self, folder: str) -> list[str]:
        self.fs.invalidate_cache()
        return list(self.fs.find(folder))

    def _remove_contents(self) -> None:
        self._unlink(self.path + _WHOLE)
        self._each(self._unlink, self._files(self.path))

    def _each(self, action: Callable[[str], None], items: Iterable[str]) -> None:
        """fsspec's own `rm` and `copy` would take every path for a glob."""
        with ThreadPoolExecutor(_REQUESTS if self.fs.async_impl else 1) as pool:
            list(pool.map(action, items))


def is_unfinished(names: list[str]) -> bool:
    """Whether a folder with these entries is a write of ours that cannot be opened."""
    return UNFINISHED in names and _ROOTS.isdisjoint(names)
