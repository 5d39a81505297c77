"""Opening a path, glob or URL lazily."""

import os
from typing import Any

from dfuzzy.extras import require_extra
from dfuzzy.io.read.arrays import dimension_names
from dfuzzy.io.storage.paths import (
    FORMATS,
    File,
    Options,
    expand,
    format_of,
    is_remote,
    shown,
)
from dfuzzy.io.storage.redaction import redacting


@redacting()
def open_data(path: Any, storage_options: Options = None, **text: Any) -> Any:
    """Open a file, store, glob or URL as something that every model takes for X.

    Small tables, small `.npy` files and pictures are read at once; the rest wait for a pass.
    CSV and TSV take `header`, `separator`, `decimal`, `thousands`, `na_values` and `encoding`.
    """
    if text and format_of(path) != "text":
        raise ValueError(f"{next(iter(text))} applies only to CSV and TSV; leave it out")
    if not isinstance(path, str | os.PathLike):
        return _from_zarr(path, "the group")
    kind = stored_format(path, storage_options)
    if kind == "zarr":
        data = _open_zarr(path, storage_options)
        if hasattr(data, "encoding"):  # so that a write knows it for its input
            data.encoding["source"] = File.at(path, storage_options).url
        return data
    files = expand(path, storage_options)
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

        return open_netcdf(files)
    if len(files) > 1:
        raise ValueError(
            f"{shown(path)} matches {len(files)} files, but only tables and NetCDF files are "
            "joined; name one"
        )
    if kind == "npy":
        from dfuzzy.io.read.formats.npy import open_npy

        return open_npy(files[0])
    if kind == "nifti":
        require_extra("nifti", "nibabel")
        from dfuzzy.io.read.formats.nifti import open_nifti

        return open_nifti(files[0])
    require_extra("raster", "rioxarray")
    if kind == "geotiff":
        from dfuzzy.io.read.formats.geotiff import open_geotiff

        return open_geotiff(files[0])
    require_extra("raster", "PIL")
    from dfuzzy.io.read.formats.images import open_image

    return open_image(files[0])


def stored_format(path: Any, storage_options: Options = None) -> str:
    """The format of something to read: its ending says, but a folder is zarr or Parquet."""
    kind, file = format_of(path), File.at(path, storage_options)
    if kind and kind != "parquet" and file.is_local and os.path.isdir(file.path):
        return "zarr"
    return kind or "zarr"


def _open_zarr(path: Any, storage_options: Options) -> Any:
    import zarr

    # Workers start in other folders, where zarr would read a relative path as fill values.
    where = os.fspath(path) if is_remote(path) else File.at(path, None).path
    try:
        node = zarr.open(where, mode="r", storage_options=dict(storage_options or {}) or None)
    except (FileNotFoundError, NotADirectoryError) as error:
        file = File.at(path, storage_options)
        if file.fs.isfile(file.path) or "*" in file.name:
            raise ValueError(
                f"cannot tell the format of {file.name}; give a zarr store, or a file that ends "
                f"in {', '.join(endings[0] for endings in FORMATS.values())}, .tsv or .jpg"
            ) from None
        if any(name.endswith(".parquet") for name in file.fs.find(file.path)):
            require_extra("parquet", "pyarrow")
            from dfuzzy.io.read.formats.parquet import open_parquet

            return open_parquet([file])
        raise FileNotFoundError(f"there is no zarr store at {file.name}; check the path") from error
    return _from_zarr(node, shown(path))


def _from_zarr(node: Any, name: str) -> Any:
    import zarr

    if isinstance(node, zarr.Array) and not dimension_names(node):
        return node  # without the wait for xarray's import
    from dfuzzy.io.read.formats.zarr_stores import open_group, open_variable

    return open_variable(node) if isinstance(node, zarr.Array) else open_group(node, name)
