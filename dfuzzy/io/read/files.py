"""Opening a path, glob or URL lazily."""

import os
import re
from collections.abc import Sequence
from glob import has_magic
from typing import Any

from dfuzzy.extras import require_extra
from dfuzzy.io.read.arrays import dimension_names
from dfuzzy.io.storage import paths
from dfuzzy.io.storage.paths import (
    FORMATS,
    File,
    Options,
    ending,
    expand,
    format_of,
    is_path_list,
    is_remote,
    shown,
)
from dfuzzy.io.storage.redaction import redacting

_IMAGES = ("geotiff", "image", "nifti", None)  # GDAL is asked about any other ending
_CONTAINER = "|".join(map(re.escape, (*FORMATS["netcdf"], ".zip")))


@redacting()
def open_data(path: Any, storage_options: Options = None, **text: Any) -> Any:
    """Open a file, store, glob, URL or list of files as something that every model takes for X.

    Small tables, small `.npy` files and pictures are read at once; the rest wait for a pass.
    CSV and TSV take `header`, `separator`, `decimal`, `thousands`, `na_values` and `encoding`.
    """
    given = list(path) if is_path_list(path) else [path]
    if not isinstance(given[0], str | os.PathLike):
        return _from_zarr(path, "the group")
    if text and format_of(given[0]) != "text":
        raise ValueError(f"{next(iter(text))} applies only to CSV and TSV; leave it out")
    if len(given) > 1:
        files = [file for each in given for file in expand(each, storage_options)]
        return _open_files(files, _shared_format(files), text)
    path, group = _container_and_group(given[0], storage_options)
    kind = stored_format(path, storage_options)
    if kind != "zarr":
        return _open_files(expand(path, storage_options), kind, text, group)
    data = _open_zarr(path, group, storage_options)
    if data is None:
        files = expand(path, storage_options)
        return _open_files(files, _shared_format(files), text)
    if hasattr(data, "encoding"):  # so that a write knows it for its input
        data.encoding["source"] = File.at(path, storage_options).url
    return data


def open_classes(path: Any) -> Any:
    """As `open_data`, but a raster with a palette gives its numbers, and not their colours."""
    data = open_data(path)
    if not getattr(data, "encoding", {}).get("is_painted"):
        return data
    from dfuzzy.io.read.formats.geotiff import open_geotiff

    return open_geotiff(expand(path)[0], in_colour=False)


def stored_format(path: Any, storage_options: Options = None) -> str:
    """The format of something to read: its ending says, but a folder is zarr or Parquet."""
    kind, file = format_of(path), File.at(path, storage_options)
    if kind and kind != "parquet" and file.is_local and os.path.isdir(file.path):
        return "zarr"
    return kind or "zarr"


def _container_and_group(path: Any, storage_options: Options) -> tuple[Any, str]:
    """The file and the group in a path such as `granule.nc/geophysical_data`."""
    found = re.fullmatch(rf"([^?]*?(?i:{_CONTAINER}))/([^?]+)", os.fspath(path))
    if found:
        file = File.at(found[1], storage_options)
        if file.fs.isfile(file.path) or ("*" in file.name and "*" not in found[2]):
            return found[1], found[2].strip("/")
    return path, ""


def _shared_format(files: Sequence[File]) -> str | None:
    kinds = {format_of(file.name): file for file in files}
    if len(kinds) > 1 and not (set(kinds) <= set(_IMAGES) and "nifti" not in kinds):
        first, other, *_ = kinds.values()
        raise ValueError(f"{first.name} and {other.name} differ in format; give files of one kind")
    return next(iter(kinds))


def _open_files(files: list[File], kind: str | None, text: Any, group: str = "") -> Any:
    if kind == "text":
        from dfuzzy.io.read.formats.delimited import open_delimited
        from dfuzzy.io.read.formats.dialect import TextOptions

        return open_delimited(files, TextOptions(**text))
    if kind == "parquet":
        require_extra("parquet", "pyarrow")
        from dfuzzy.io.read.formats.parquet import open_parquet

        return open_parquet(files)
    if kind == "netcdf":
        require_extra("netcdf", "netCDF4")
        from dfuzzy.io.read.formats.netcdf import open_netcdf

        return open_netcdf(files, group=group)
    if kind == "npy":
        if len(files) > 1:
            raise ValueError(
                f"{files[0].name} is one of {len(files)} .npy files, which are not joined; name one"
            )
        from dfuzzy.io.read.formats.npy import open_npy

        return open_npy(files[0])
    if len(files) == 1:
        image = _open_image(files[0])
        return image.load() if kind == "nifti" and image.nbytes <= paths.SMALL_BYTES else image
    from dfuzzy.io.read.stacks import put_together

    return put_together(files, [_open_image(file) for file in files])


def _open_image(file: File) -> Any:
    kind = format_of(file.name)
    if kind == "nifti":
        require_extra("nifti", "nibabel")
        from dfuzzy.io.read.formats.nifti import open_nifti

        return open_nifti(file)
    if kind == "image":
        require_extra("raster", "rioxarray", "PIL")
        from dfuzzy.io.read.formats.images import open_image

        return open_image(file)
    try:
        require_extra("raster", "rioxarray")
        from dfuzzy.io.read.formats.geotiff import open_geotiff

        return open_geotiff(file)
    except (ImportError, OSError) as error:
        if kind:
            raise
        raise ValueError(
            f"cannot tell the format of {file.name}; give a zarr store, a raster that GDAL opens, "
            f"or a file that ends in {', '.join(endings[0] for endings in FORMATS.values())}, .tsv "
            f"or .jpg (as a raster: {error.__cause__ or error})"
        ) from None


def _open_zarr(path: Any, group: str, storage_options: Options) -> Any:
    """What a folder or a zip file holds; None if the path names other files."""
    import zarr

    file = File.at(path, storage_options)
    if ending(path)[0] == ".zip" and not file.fs.isdir(file.path):
        from dfuzzy.io.read.formats.zipped import open_zipped

        return _from_zarr(open_zipped(file, group), file.name)
    # Workers start in other folders, where zarr would read a relative path as fill values.
    where = os.fspath(path) if is_remote(path) else file.path
    try:
        node = zarr.open(where, mode="r", storage_options=dict(storage_options or {}) or None)
    except (FileNotFoundError, NotADirectoryError) as error:
        if file.fs.isfile(file.path) or (has_magic(file.name) and not file.fs.exists(file.path)):
            return None
        if any(name.endswith(".parquet") for name in file.fs.find(file.path)):
            return _open_files([file], "parquet", {})
        raise FileNotFoundError(f"there is no zarr store at {file.name}; check the path") from error
    return _from_zarr(node, shown(path))


def _from_zarr(node: Any, name: str) -> Any:
    import zarr

    if isinstance(node, zarr.Array) and not dimension_names(node):
        return node  # without the wait for xarray's import
    from dfuzzy.io.read.formats.ome import is_ome, open_ome
    from dfuzzy.io.read.formats.zarr_stores import open_group, open_variable

    if isinstance(node, zarr.Array):
        return open_variable(node)
    return open_ome(node, name) if is_ome(node) else open_group(node, name)
