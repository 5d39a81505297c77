"""Putting a finished result in its place, so that an interrupted write harms nothing."""

import contextlib
import glob
import os
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from dfuzzy.io.storage.redaction import redacting
from dfuzzy.io.storage.sources import stores_in

_ZARR_ROOTS = ("zarr.json", ".zgroup", ".zarray")
_UNFINISHED = ".dfuzzy-unfinished"
_SET_ASIDE = ".old"


class Destination:
    """A path or URL to write to. Making one checks that it may be written."""

    @redacting()
    def __init__(
        self,
        path: str | os.PathLike[str],
        overwrite: bool = False,
        storage_options: Mapping[str, Any] | None = None,
        source: Any = None,
    ) -> None:
        self._given, self._overwrite = os.fspath(path), overwrite
        if self._given.startswith(("http://", "https://")):
            raise ValueError(f"{path} can only be read; write to a folder or an object store")
        self.storage_options = dict(storage_options or {})
        with _refusals_of(self._given):
            self._fs, where = fsspec.core.url_to_fs(self._given, **self.storage_options)
            self.is_local = isinstance(self._fs, LocalFileSystem)
            if self.is_local:  # the options were meant for the input, and zarr would refuse them
                self.storage_options = {}
            self._path = os.path.realpath(where) if self.is_local else where.rstrip("/")
            self._parent, _, self._name = self._path.rpartition("/")
            self._stage_prefix = f"{self._parent}/.{self._name}.partial-"
            for place in _locations(source):
                if self._overlaps(place):
                    raise ValueError(f"the output {path} overlaps the input; choose another path")
            self._recover()
            self._check_free()

    @contextlib.contextmanager
    def staged(self) -> Iterator[str]:
        """Where to write a file or a folder. It takes the destination's place on success."""
        suffix = Path(self._name).suffix
        with redacting():
            if self.is_local:
                self._fs.makedirs(self._parent or "/", exist_ok=True)
            elif suffix in ("", ".zarr") and not self._check_free():
                # Object stores cannot rename, and a store without its root cannot be opened.
                with self._unfinished():
                    yield self._url(self._path)
                return
            if not self._parent and not self.is_local:
                raise ValueError(f"{self._given} is a whole bucket; write to a path inside it")
            # A name of its own, in case tasks of an earlier, killed write are still running.
            stage = self._stage_prefix + uuid.uuid4().hex[:8] + suffix
            try:
                yield self._url(stage)
                self._check_free()  # another job may have finished in the meantime
            except BaseException:
                self._remove(stage)
                raise
            self._publish(stage)
            for leftover in self._stages():
                self._remove(leftover)

    @contextlib.contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        """A staged file to write bytes to."""
        with self.staged() as url, fsspec.open(url, "wb", **self.storage_options) as file:
            yield file

    def _overlaps(self, place: str) -> bool:
        """Whether writing would touch a path that is read, or replace a part of the same store."""
        shared = self._path
        while shared and not f"{place}/".startswith(f"{shared}/"):
            shared = shared.rpartition("/")[0]
        if shared in (place, self._path):
            return True
        # Coordinates are read at once, so they are not among a lazy input's paths.
        return bool(shared) and self._is_taken() and self._is_zarr(shared)

    def _is_taken(self) -> bool:
        self._fs.invalidate_cache()
        return self._fs.exists(self._path) and not self._is_leftover()

    def _check_free(self) -> bool:
        """Refuse to replace what may not be replaced, and say whether anything will be."""
        replaces = self._is_taken()
        if replaces and not self._overwrite:
            raise FileExistsError(
                f"{self._given} exists; choose another path, or replace it with overwrite=True"
            )
        if replaces and self._fs.isdir(self._path) and not self._is_zarr(self._path):
            raise FileExistsError(
                f"{self._given} is a folder but no zarr store, so it is not replaced; "
                "choose another path"
            )
        return replaces

    def _stages(self) -> list[str]:
        self._fs.invalidate_cache()
        entries = self._fs.ls(self._parent or "/", detail=False)
        return [entry for entry in entries if entry.startswith(self._stage_prefix)]

    def _recover(self) -> None:
        """Put a whole result back in place, if a write was killed while it swapped two."""
        self._fs.invalidate_cache()
        if self.is_local and not os.path.exists(self._path):
            for earlier in glob.glob(f"{glob.escape(self._stage_prefix)}*{_SET_ASIDE}")[:1]:
                os.rename(earlier, self._path)
        elif not self.is_local:
            with contextlib.suppress(FileNotFoundError):
                stage = self._fs.cat_file(f"{self._path}/{_UNFINISHED}").decode()
                if stage and stage in self._stages():
                    self._publish(stage)

    def _publish(self, stage: str) -> None:
        self._fs.invalidate_cache()
        if self.is_local:
            if os.path.isdir(self._path) or (os.path.isdir(stage) and os.path.exists(self._path)):
                os.rename(self._path, stage + _SET_ASIDE)
            os.replace(stage, self._path)
            if os.path.exists(stage + _SET_ASIDE):  # half deleted, it must not be put back
                os.rename(stage + _SET_ASIDE, stage)
        elif self._fs.isfile(stage):
            self._fs.cp_file(stage, self._path)
        else:
            files = [file.removeprefix(stage) for file in self._fs.find(stage)]
            roots = [file for file in files if file[1:] in _ZARR_ROOTS]  # last: they open it
            with self._unfinished(stage):
                for batch in filter(None, ([f for f in files if f not in roots], roots)):
                    self._fs.copy([stage + f for f in batch], [self._path + f for f in batch])

    @contextlib.contextmanager
    def _unfinished(self, stage: str = "") -> Iterator[None]:
        """Clear the destination. Until the block ends, a marker names where its contents are."""
        marker = f"{self._path}/{_UNFINISHED}"
        with _refusals_of(self._given):
            self._fs.pipe_file(marker, stage.encode())
        for root in _ZARR_ROOTS:
            self._remove(f"{self._path}/{root}")
        if old := [file for file in self._fs.find(self._path) if file != marker]:
            self._fs.rm(old)
        yield
        self._fs.rm_file(marker)

    def _url(self, path: str) -> str:
        """The URL of a path beside the destination, with the same host and user."""
        if self.is_local:
            return path
        return self._given.rstrip("/").removesuffix(self._name) + path.rpartition("/")[2]

    def _remove(self, path: str) -> None:
        with contextlib.suppress(OSError):
            self._fs.invalidate_cache()
            self._fs.rm(path, recursive=True)

    def _is_zarr(self, path: str) -> bool:
        return any(self._fs.exists(f"{path}/{root}") for root in _ZARR_ROOTS)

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
    from zarr.storage import FsspecStore, LocalStore

    found = set()
    for place in stores_in(source):
        if isinstance(place.store, LocalStore):
            found.add(os.path.realpath(place.store.root / place.path))
        elif isinstance(place.store, FsspecStore):
            found.add(f"{place.store.path}/{place.path}".rstrip("/"))
    return found


@contextlib.contextmanager
def _refusals_of(url: str) -> Iterator[None]:
    """A remote store's own errors name neither the output nor a remedy."""
    try:
        yield
    except Exception as error:
        if "://" not in url or isinstance(error, FileExistsError | ValueError | ImportError):
            raise
        raise OSError(
            f"cannot write to {url} ({error}); check the URL, the credentials and storage_options"
        ) from error
