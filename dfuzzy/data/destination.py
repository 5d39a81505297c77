"""Putting a finished result in its place, so that an interrupted write harms nothing."""

import contextlib
import io
import os
import pickle
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import cloudpickle
import fsspec
import numpy as np
from fsspec.implementations.local import LocalFileSystem

_ZARR_ROOTS = ("zarr.json", ".zgroup", ".zarray")
_UNFINISHED = ".dfuzzy-unfinished"


class Destination:
    """A path or URL to write to. Making one checks that it may be written."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        overwrite: bool = False,
        storage_options: Mapping[str, Any] | None = None,
        source: Any = None,
    ) -> None:
        self.storage_options = dict(storage_options or {})
        self._fs, where = fsspec.core.url_to_fs(os.fspath(path), **self.storage_options)
        self.is_local = isinstance(self._fs, LocalFileSystem)
        self._path = os.path.realpath(where) if self.is_local else where.rstrip("/")
        self._fs.invalidate_cache()
        for place in _locations(source):
            if f"{place}/".startswith(f"{self._path}/") or self._path.startswith(f"{place}/"):
                raise ValueError(f"the output {path} overlaps the input; choose another path")
        self._replaces = self._fs.exists(self._path) and not self._is_leftover()
        if self._replaces and not overwrite:
            raise FileExistsError(
                f"{path} exists; choose another path, or replace it with overwrite=True"
            )
        if self._replaces and self._fs.isdir(self._path) and not self._is_zarr():
            raise FileExistsError(
                f"{path} is a folder but no zarr store, so it is not replaced; choose another path"
            )

    @contextlib.contextmanager
    def staged(self) -> Iterator[str]:
        """Where to write a file or a folder. It takes the destination's place on success."""
        parent, _, name = self._path.rpartition("/")
        if self.is_local:
            self._fs.makedirs(parent or "/", exist_ok=True)
        elif not self._replaces:  # object stores cannot rename, and there is nothing to protect
            with self._unfinished():
                yield self._url(self._path)
            return
        prefix = f"{parent}/.{name}.partial-"
        # A name of its own, in case tasks of an earlier, killed write are still running.
        stage = prefix + uuid.uuid4().hex[:8] + Path(name).suffix
        try:
            yield self._url(stage)
        except BaseException:
            self._remove(stage)
            raise
        self._publish(stage)
        self._fs.invalidate_cache()
        for entry in self._fs.ls(parent or "/", detail=False):
            if entry.startswith(prefix):
                self._remove(entry)

    def _publish(self, stage: str) -> None:
        self._fs.invalidate_cache()
        if self.is_local:
            if os.path.isdir(self._path) or (os.path.isdir(stage) and os.path.exists(self._path)):
                os.rename(self._path, f"{stage}.old")
            os.replace(stage, self._path)
        elif self._fs.isfile(stage):
            self._fs.cp_file(stage, self._path)
        else:
            files = [file.removeprefix(stage) for file in self._fs.find(stage)]
            files.remove("/zarr.json")
            with self._unfinished():
                for batch in (files, ["/zarr.json"]):  # with the root, it can be opened
                    self._fs.copy([stage + f for f in batch], [self._path + f for f in batch])

    @contextlib.contextmanager
    def _unfinished(self) -> Iterator[None]:
        """Clear the destination, and mark it as ours to clear again until the block ends."""
        marker = f"{self._path}/{_UNFINISHED}"
        self._fs.pipe_file(marker, b"")
        for root in _ZARR_ROOTS:
            self._remove(f"{self._path}/{root}")
        if old := [file for file in self._fs.find(self._path) if file != marker]:
            self._fs.rm(old)
        yield
        self._remove(marker)

    def _url(self, path: str) -> str:
        return path if self.is_local else str(self._fs.unstrip_protocol(path))

    def _remove(self, path: str) -> None:
        with contextlib.suppress(OSError):
            self._fs.rm(path, recursive=True)

    def _is_zarr(self) -> bool:
        return any(self._fs.exists(f"{self._path}/{root}") for root in _ZARR_ROOTS)

    def _is_leftover(self) -> bool:
        """Whether what exists is an empty folder, or a write of ours that never finished."""
        if not self._fs.isdir(self._path):
            return False
        return self._fs.exists(f"{self._path}/{_UNFINISHED}") or not self._fs.ls(self._path)


def _locations(source: Any) -> set[str]:
    """The paths that an input reads, as far as they can be found."""
    if isinstance(source, str | os.PathLike):
        protocol, path = fsspec.core.split_protocol(os.fspath(source))
        local = protocol in (None, "file", "local")
        return {os.path.realpath(os.path.expanduser(path)) if local else path.rstrip("/")}
    from zarr.storage import FsspecStore, LocalStore, StorePath

    found = set()

    class Finder(cloudpickle.Pickler):
        """Pickling is the one walk that reaches the stores inside any lazy object."""

        def persistent_id(self, value: Any) -> Any:
            if isinstance(value, StorePath) and isinstance(value.store, LocalStore):
                found.add(os.path.realpath(value.store.root / value.path))
            elif isinstance(value, StorePath) and isinstance(value.store, FsspecStore):
                found.add(f"{value.store.path}/{value.path}".rstrip("/"))
            return 0 if isinstance(value, np.ndarray | StorePath) else None

    with contextlib.suppress(pickle.PicklingError, TypeError):
        Finder(io.BytesIO()).dump(source)
    return found
