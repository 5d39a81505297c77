"""Paths, globs and URLs: their formats, and the files that they name."""

import atexit
import functools
import glob
import io
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from dfuzzy.io.storage.redaction import bare_url

Options = Mapping[str, Any] | None

SMALL_BYTES = 32 * 2**20  # less is read into memory at once, and needs no scheduler
FORMATS = {
    "text": (".csv", ".tsv", ".tab", ".txt", ".dat", ".data"),
    "parquet": (".parquet", ".parq", ".pq"),
    "npy": (".npy",),
    "netcdf": (".nc", ".nc4", ".cdf", ".netcdf"),
    "geotiff": (".tif", ".tiff"),
    "nifti": (".nii",),
    "image": (".png", ".jpg", ".jpeg"),
}


def is_remote(path: Any) -> bool:
    """Whether a path is a URL of something other than this machine's files."""
    return fsspec.core.split_protocol(os.fspath(path))[0] not in (None, "file", "local")


def is_path_list(value: Any) -> bool:
    """Whether it is a list of paths, and not of rows."""
    is_list = isinstance(value, list | tuple) and len(value) > 0
    return is_list and all(isinstance(item, str | os.PathLike) for item in value)


def shown(path: Any) -> str:
    """A path for messages: a URL loses its user, its password and its query."""
    return bare_url(str(path)) if is_remote(path) else str(os.fspath(path))


def ending(path: Any) -> tuple[str, bool]:
    """A path's ending in lower case, and whether `.gz` follows it."""
    name = PurePosixPath(shown(path).replace(os.sep, "/")).name.lower()
    return PurePosixPath(name.removesuffix(".gz")).suffix, name.endswith(".gz")


def format_of(path: Any) -> str | None:
    """The key of `FORMATS` that a path's ending stands for, if any."""
    suffix, gzipped = ending(path)
    found = next((name for name, endings in FORMATS.items() if suffix in endings), None)
    if gzipped and found not in ("text", "nifti", None):
        raise ValueError(f"only CSV, TSV and NIfTI may be gzipped; unpack {shown(path)}")
    return found


def natural_order(name: Any) -> list[Any]:
    """A key that sorts b2 before b10."""
    pieces = re.split(r"([0-9]+)", str(name))
    return [(int(piece), piece) if k % 2 else piece for k, piece in enumerate(pieces)]


@dataclass(frozen=True, repr=False)  # a file system's repr may hold credentials
class File:
    """A file on any file system. It travels to the workers."""

    fs: Any
    path: str
    name: str  # for messages

    @classmethod
    def at(cls, path: Any, storage_options: Options = None) -> "File":
        """What a path or URL names, whether or not it exists."""
        if not is_remote(path):  # fsspec would take "::" in a name for a chain of URLs
            return cls(LocalFileSystem(), LocalFileSystem._strip_protocol(path), shown(path))
        fs, where = fsspec.core.url_to_fs(os.fspath(path), **(storage_options or {}))
        fs.invalidate_cache()
        return cls(fs, where, shown(path))

    @property
    def is_local(self) -> bool:
        """Whether `path` is a path of this machine."""
        return isinstance(self.fs, LocalFileSystem)

    @property
    def is_gzipped(self) -> bool:
        """Whether `open` unpacks it."""
        return ending(self.name)[1] and ending(self.path)[0] != ".copy"

    @property
    def url(self) -> str:
        """Where it is, from any working folder."""
        return self.path if self.is_local else shown(self.fs.unstrip_protocol(self.path))

    @functools.cached_property
    def size(self) -> int:
        """Its bytes, as stored."""
        return int(self.fs.size(self.path) or 0)

    def open(self) -> Any:
        """A binary stream of its contents."""
        options = {"compression": "gzip" if self.is_gzipped else None}
        try:
            if not self.is_local and 0 < self.size <= SMALL_BYTES:
                options["cache_type"] = "all"  # plain web servers cannot send a part
            return self.fs.open(self.path, "rb", **options)
        except FileNotFoundError as error:
            raise FileNotFoundError(
                f"cannot find {self.name}; every worker must see it at {self.url}"
            ) from error

    def matches(self, pattern: str) -> list["File"]:
        """The files that a glob finds on this file system, in natural order."""
        found = self.fs.glob(pattern, detail=True)
        paths = sorted((p for p in found if found[p]["type"] != "directory"), key=natural_order)
        urls = paths if self.is_local else [shown(self.fs.unstrip_protocol(p)) for p in paths]
        return [File(self.fs, path, url) for path, url in zip(paths, urls, strict=True)]

    def local(self, encoding: str | None = None) -> "File":
        """It as a plain file of this machine: a temporary copy, if it is remote or gzipped.

        Text in an `encoding` is copied as UTF-8.
        """
        if self.is_local and not self.is_gzipped and not encoding:
            return self
        return _temporary_copy(self, self.fs.ukey(self.path), encoding)


@functools.cache
def _temporary_copy(file: File, version: str, encoding: str | None) -> File:
    """It lasts as long as the process, because lazy results may read it at any time."""
    folder = tempfile.mkdtemp(prefix="dfuzzy-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    path = os.path.join(folder, "input.copy")
    with file.open() as source, open(path, "wb") as copy:
        if encoding:
            copy.writelines(map(str.encode, io.TextIOWrapper(source, encoding, newline="")))
        else:
            shutil.copyfileobj(source, copy)
    return File(LocalFileSystem(), path, file.name)


def expand(path: Any, storage_options: Options = None) -> list[File]:
    """What a path or glob names. A name that exists is never taken for a glob."""
    file = File.at(path, storage_options)
    if file.fs.exists(file.path):
        return [file]
    if not glob.has_magic(file.name):
        raise FileNotFoundError(f"there is no file at {file.name}; check the path")
    if not (files := file.matches(file.path)):
        raise FileNotFoundError(f"no file matches {file.name}; check the pattern")
    return files
