"""A zarr store in a zip file."""

import posixpath
import zipfile
from typing import Any

import zarr
from zarr.storage import ZipStore

from dfuzzy.io.storage.paths import File

_ROOTS = ("zarr.json", ".zgroup", ".zarray")


def open_zipped(file: File, inner: str) -> Any:
    """The group or array at `inner`. The store may be the archive, or a folder in it."""
    path = file.local().path
    try:
        with zipfile.ZipFile(path) as archive:
            parts = map(posixpath.split, archive.namelist())
            nodes = sorted({folder for folder, name in parts if name in _ROOTS}, key=len)
    except zipfile.BadZipFile as error:
        raise ValueError(
            f"cannot read {file.name} as a zip file ({error}); copy it again"
        ) from None
    if not nodes:
        raise ValueError(f"{file.name} holds no zarr store; unpack it, and name a file in it")
    is_one = all(f"{node}/".startswith(f"{nodes[0]}/".lstrip("/")) for node in nodes)
    wanted = [posixpath.join(nodes[0], inner).rstrip("/")] * is_one + [inner]
    if not (found := [node for node in wanted if node in nodes]):
        raise ValueError(
            f"it is unclear what to read in {file.name}; add one of {nodes[:12]} to its path"
        )
    return zarr.open(ZipStore(path, mode="r"), path=found[0], mode="r")
