"""Choosing a result's format by its path, and opening the file to write or to read."""

import importlib
import os
from collections.abc import Mapping
from typing import Any

from dfuzzy.extras import require_extra
from dfuzzy.io.frames import check_free
from dfuzzy.io.read.files import stored_format
from dfuzzy.io.storage import store
from dfuzzy.io.storage.paths import File, Options, ending, expand, format_of, shown
from dfuzzy.io.storage.redaction import redacting
from dfuzzy.io.table import Table
from dfuzzy.io.write.layout import Layout, Writer

_EXTRAS = {
    "parquet": ("parquet", "pyarrow"),
    "netcdf": ("netcdf", "netCDF4"),
    "geotiff": ("raster", "rioxarray"),
    "nifti": ("nifti", "nibabel"),
}


def output_format(path: Any, precision: str | None = None) -> str:
    """The format that a path asks for; an error if it cannot be written."""
    kind, (suffix, gzipped) = format_of(path), ending(path)
    if suffix in ("", ".zarr") and not gzipped:
        return "zarr"
    if kind is None or (kind not in _EXTRAS and suffix not in (".csv", ".tsv")):
        raise ValueError(
            f"cannot write {shown(path)}; end the path in .zarr, .parquet, .csv, .tsv, .tif, .nc "
            "or .nii.gz"
        )
    if precision == "uint8" and kind in ("text", "parquet", "nifti"):
        holder = "NIfTI" if kind == "nifti" else "a table"
        raise ValueError(
            f"{holder} cannot hold memberships packed as uint8; use float32, or write .zarr or .nc"
        )
    if kind in _EXTRAS:
        require_extra(*_EXTRAS[kind])
    return kind


def is_folder_of_parts(path: Any) -> bool:
    """Whether a path asks for a Parquet file for each block, by a slash after its ending."""
    return format_of(path) == "parquet" and os.fspath(path).endswith(("/", os.sep))


def check_samples(table: Table, kind: str) -> None:
    """Refuse samples that a format cannot hold."""
    check_free(table.frame.dims)
    if kind == "geotiff":
        from dfuzzy.io.write.georeferencing import as_raster

        as_raster(table)
    if kind == "nifti":
        from dfuzzy.io.location.scans import as_volume

        as_volume(table)


def file_writer(local: str, path: Any, layout: Layout, centers: Mapping[str, Any]) -> Writer:
    """A writer of the file `local`, in the format of `path`."""
    kind = output_format(path)
    if kind == "text":
        from dfuzzy.io.write.tables import TextWriter

        return TextWriter(local, layout, shown(path))
    if kind == "parquet":
        from dfuzzy.io.write.parquet import ParquetWriter

        return ParquetWriter(local, layout)
    if kind == "netcdf":
        from dfuzzy.io.write.netcdf import NetcdfWriter

        return NetcdfWriter(local, layout, centers)
    if kind == "nifti":
        from dfuzzy.io.write.nifti import NiftiWriter

        return NiftiWriter(local, layout, ending(path)[1])
    from dfuzzy.io.write.checked_geotiff import CheckedGeotiffWriter

    return CheckedGeotiffWriter(local, layout)


@redacting()
def read_attributes(path: Any, storage_options: Options = None) -> dict[str, Any]:
    """The attributes of a result or a saved model, in any format."""
    kind = stored_format(path, storage_options)
    if kind == "zarr":
        return store.read_attributes(path, storage_options)
    if kind == "text":
        raise ValueError(
            f"{shown(path)} is text, which holds no model or summary; write the result as .parquet "
            "or .zarr, or keep the model with `dfuzzy fit --save-model PATH` or `model.save`"
        )
    file = expand(path, storage_options)[0]
    return dict(_module(kind).read_attributes(file)) if kind in _EXTRAS else {}


def open_layers(path: Any, storage_options: Options = None) -> Any:
    """The lazy Dataset of a path whose attributes show it to be a result."""
    kind = stored_format(path, storage_options)
    file = File.at(path, storage_options)
    if kind == "zarr":
        import xarray as xr

        layers = xr.open_zarr(os.fspath(path), storage_options=dict(storage_options or {}) or None)
    else:
        layers = _module(kind).open_layers(file)
    for variable in layers.variables.values():  # so that a write knows them for its input
        variable.encoding["source"] = file.url
    return layers


def _module(kind: str) -> Any:
    require_extra(*_EXTRAS[kind])
    return importlib.import_module(f"dfuzzy.io.write.{kind}")
