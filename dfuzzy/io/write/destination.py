"""Where an output goes: it is published whole, or nothing changes."""

import contextlib
import errno
import os
import posixpath
import tempfile
from collections.abc import Iterator
from typing import IO, Any

from fsspec.implementations.local import make_path_posix

from dfuzzy.io.storage.local_stage import LocalStage
from dfuzzy.io.storage.paths import File, Options, is_remote
from dfuzzy.io.storage.redaction import redacting
from dfuzzy.io.storage.remote_stage import RemoteStage, is_unfinished
from dfuzzy.io.storage.stage import Stage
from dfuzzy.io.write.layout import UnwrittenError
from dfuzzy.io.write.overlaps import overlaps
from dfuzzy.io.write.recognition import is_ours

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Destination:
    """A path or URL to write to. Making one checks that it may, and can, be written."""

    @redacting()
    def __init__(
        self,
        path: str | os.PathLike[str],
        overwrite: bool = False,
        storage_options: Options = None,
        source: Any = None,
    ) -> None:
        self._given, self._overwrite = os.fspath(path), overwrite
        if self._given.startswith(("http://", "https://")):
            raise ValueError(f"{path} can only be read; write to a folder or an object store")
        self._is_local = not is_remote(path)
        # On a local path they were meant for the input.
        self.storage_options = {} if self._is_local else dict(storage_options or {})
        with self._refusals():
            file = File.at(path, self.storage_options)
            where = make_path_posix(os.path.realpath(file.path)) if self._is_local else file.path
            self._fs, self._path = file.fs, where.rstrip("/")
            if not self._is_local and "/" not in self._path:
                raise ValueError(f"{path} is a whole bucket; write to a path inside it")
            if overlaps(self._given, source):
                raise ValueError(f"the output {path} overlaps the input; choose another path")
            # Trying is the only test of whether a place can be written.
            trial = self._stage(_first_missing(self._path) if self._is_local else self._path)
            with trial.claimed(), trial.turn():
                self._check_free()

    @contextlib.contextmanager
    def staged(self) -> Iterator[str]:
        """Where to write a zarr store or another folder. It is published on success."""
        with self._claimed() as stage:
            if isinstance(stage, RemoteStage):
                with stage.turn():
                    if not self._check_free():  # with nothing to lose, spare the copy
                        with stage.in_place():
                            yield self._given.rstrip("/")
                            stage.check_intact()
                        return
                folder = self._given.rstrip("/").removesuffix(stage.name)  # with its host and user
                yield folder + stage.new.removeprefix(f"{stage.folder}/")
            else:
                yield stage.new
            self._publish(stage)

    @contextlib.contextmanager
    def local_file(self) -> Iterator[str]:
        """A path of this machine to write a file to. Sidecars beside it are published with it."""
        with self._claimed() as stage:
            if self._is_local:
                yield stage.new
            else:  # GDAL and netCDF write only to files, and seek in them
                with tempfile.TemporaryDirectory() as folder:
                    yield os.path.join(folder, "file")
                    for name in os.listdir(folder):
                        there = stage.new + name.removeprefix("file")
                        self._fs.put_file(os.path.join(folder, name), there)
            self._publish(stage)

    @contextlib.contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        """A staged file to write bytes to."""
        with self.local_file() as path, open(path, "wb") as file:
            yield file

    def _stage(self, path: str) -> Stage:
        folder, _, name = path.rpartition("/")
        return (LocalStage if self._is_local else RemoteStage)(self._fs, folder, name)

    @contextlib.contextmanager
    def _claimed(self) -> Iterator[Stage]:
        stage = self._stage(self._path)
        try:
            with redacting():
                if self._is_local:
                    os.makedirs(f"{stage.folder}/", exist_ok=True)
                with stage.claimed():
                    stage.begin()
                    yield stage
        except OSError as error:
            if error.errno not in _NO_ROOM and not isinstance(error, UnwrittenError):
                raise
            with redacting():
                raise OSError(
                    f"cannot write to {self._given} ({error.strerror or error}); check that there "
                    "is room for it beside any earlier result, or choose another path"
                ) from error

    def _publish(self, stage: Stage) -> None:
        with stage.turn():
            stage.check_intact()
            self._check_free()  # another job may have finished in the meantime
            stage.publish()

    def _check_free(self) -> bool:
        """Refuse to replace what may not be replaced, and say whether anything will be."""
        self._fs.invalidate_cache()
        if not self._fs.exists(self._path):
            return False
        if is_folder := self._fs.isdir(self._path):
            names = [posixpath.basename(x) for x in self._fs.ls(self._path, detail=False)]
            if not names or is_unfinished(names):
                return False
        if not self._overwrite:
            raise FileExistsError(
                f"{self._given} exists; choose another path, or replace it with overwrite=True"
            )
        is_empty = not is_folder and not self._fs.size(self._path)
        if not (is_empty or is_ours(self._given, self.storage_options)):
            raise FileExistsError(
                f"{self._given} holds something other than a result of dfuzzy, so it is not "
                "replaced; choose another path, or remove it yourself"
            )
        return True

    @contextlib.contextmanager
    def _refusals(self) -> Iterator[None]:
        """A file system's own errors name neither the output nor a remedy."""
        try:
            yield
        except (FileExistsError, ValueError, ImportError):
            raise
        except Exception as error:
            remedy = "check the URL, the credentials and storage_options"
            if self._is_local:
                remedy = "choose a folder that can be written"
            cause = getattr(error, "strerror", None) or error
            raise OSError(f"cannot write to {self._given} ({cause}); {remedy}") from error


def _first_missing(path: str) -> str:
    """A path, or the first of its folders that a write would have to make."""
    while (folder := os.path.dirname(path)) != path and not os.path.exists(folder):
        path = folder
    return path
