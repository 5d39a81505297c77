"""NIfTI-1 and NIfTI-2 images, through nibabel."""

import contextlib
import math
import zlib
from collections.abc import Iterator
from typing import Any

import nibabel
import numpy as np
import xarray as xr
from nibabel.arrayproxy import ArrayProxy
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError

from dfuzzy.io.location.scans import scan_coordinates
from dfuzzy.io.read.bands import band_coordinates
from dfuzzy.io.read.decoding import Packing
from dfuzzy.io.read.lazy import lazy_variable
from dfuzzy.io.storage import paths
from dfuzzy.io.storage.paths import File

_DAMAGE = (ValueError, EOFError, zlib.error, HeaderDataError, WrapStructError)


@contextlib.contextmanager
def _failures(file: File) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, FileNotFoundError) or getattr(error, "errno", None):
            raise
        raise ValueError(
            f"cannot read {file.name} as NIfTI ({error}); copy or convert it again"
        ) from error


def read_header(file: File) -> Any:
    """A file's header, with its extensions."""
    with _failures(file), file.open() as stream:
        start = stream.read(nibabel.Nifti2Header.sizeof_hdr)
        stream.seek(0)
        for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header):
            if kind.may_contain_header(start):
                return kind.from_fileobj(stream)
        raise ValueError("it does not start with a header")


class _Voxels:
    """A file's values as (x, y, z, volume), scaled as its header says."""

    def __init__(self, file: File, header: Any) -> None:
        stored, sizes = header.get_data_dtype(), (*header.get_data_shape(), 1, 1)
        self.shape = (*sizes[:3], math.prod(sizes[3:]))
        slope, intercept = header.get_slope_inter()
        self.packing, self.dtype = Packing(slope or 1, intercept or 0), stored.newbyteorder("=")
        if self.packing:
            self.dtype = self.packing.dtype(self.dtype)
        self.spec = self.shape, stored, header.get_data_offset()
        n_bytes = math.prod(self.shape) * stored.itemsize
        # To read a part of a gzipped file is to unpack all that comes before it.
        self.file = file.local() if n_bytes > paths.SMALL_BYTES else file
        if not self.file.is_gzipped and self.file.size < self.spec[2] + n_bytes:
            raise ValueError("it is cut short")

    def __getitem__(self, box: tuple[slice, ...]) -> Any:
        with _failures(self.file), self.file.open() as stream:
            stored = ArrayProxy(stream, self.spec, mmap=False)[box]
        if self.packing:
            return self.packing.unpack(stored, self.dtype)
        return stored.astype(self.dtype, copy=False)


def open_nifti(file: File) -> xr.DataArray:
    """A lazy array in the file's order of axes, with a `band` for each volume."""
    header = read_header(file)
    if header.get_data_dtype().kind not in "iuf":
        raise ValueError(
            f"{file.name} holds {header.get_value_label('datatype')} values; save their parts as "
            "the volumes of a 4-D image"
        )
    with _failures(file):
        voxels = _Voxels(file, header)
        dims, coords = scan_coordinates(header, voxels.shape)
    coords |= band_coordinates(np.arange(voxels.shape[3]) + 1, [None])
    data = xr.DataArray(lazy_variable([*dims, "band"], voxels), coords, name="bands")
    slices = dict(zip(data.dims, (*voxels.shape[:2], 1, 1), strict=True))
    data.encoding |= {"preferred_chunks": slices, "source": file.url}
    return data
