"""Whether an output would touch what an input says that it reads.

This guards a result that is itself the input. Other inputs are safe however they were opened,
because nothing but a result is ever replaced.
"""

import os
from pathlib import PurePath, PurePosixPath
from typing import Any

import fsspec

from dfuzzy.io.dataframes.cells import NOTES
from dfuzzy.io.read.inputs import is_a
from dfuzzy.io.scenes import Scenes
from dfuzzy.io.storage.paths import File, is_remote, shown


def overlaps(path: str, X: Any) -> bool:
    """Whether a path is, holds or lies in one of X's files or stores."""
    output = _place(path)
    places = map(_place, {os.fspath(x) for x in _sources(X)})
    return any(output.is_relative_to(x) or x.is_relative_to(output) for x in places)


def _place(path: str) -> PurePath:
    if is_remote(path):  # relative, so never taken for a local path
        return PurePosixPath(fsspec.core.split_protocol(shown(path))[1].lstrip("/"))
    return PurePath(os.path.realpath(File.at(path).path))


def _sources(X: Any) -> list[Any]:
    if isinstance(X, str | os.PathLike):
        return [X]
    if isinstance(X, Scenes):
        return [source for scene in X.values() for source in _sources(scene)]
    if is_a(X, "pandas", "DataFrame"):
        return list(X.attrs.get(NOTES, {}).get("sources", []))
    if is_a(X, "xarray", "DataArray", "Dataset"):
        encodings = [X.encoding, *(x.encoding for x in getattr(X, "variables", {}).values())]
        named = [x.get("source") for x in encodings] + X.encoding.get("sources", [])
        return [x for x in named if isinstance(x, str | os.PathLike)]
    if is_a(X, "zarr", "Array", "Group"):
        from zarr.storage import FsspecStore, LocalStore

        if isinstance(X.store, LocalStore):
            return [X.store.root / X.path]
        if isinstance(X.store, FsspecStore):
            return [X.store.fs.unstrip_protocol(f"{X.store.path}/{X.path}")]
    return list(getattr(X, "sources", [])) if type(X).__module__.startswith("dfuzzy.") else []
