"""Results as NIfTI: a volume of labels, then a volume for each cluster of each layer."""

import contextlib
import gzip
import json
import math
import os
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

import nibabel
import numpy as np
import xarray as xr
from nibabel.nifti1 import Nifti1Extension

from dfuzzy.io.location.scans import as_volume
from dfuzzy.io.read.formats.nifti import open_nifti, read_header
from dfuzzy.io.storage.paths import File
from dfuzzy.io.write.banded import layers_in
from dfuzzy.io.write.layout import Layers, Layout, Region, Writer

SLAB_BYTES = 8 * 2**20
_LINES = "dfuzzy_volumes"
_COMMENT = 6  # the code of an extension that holds text
_LONGEST = 2**15 - 1  # of NIfTI-1's axes


class NiftiWriter(Writer):
    """One file. Its header comes first and holds the summary, so blocks wait in a scratch file."""

    def __init__(self, path: str, layout: Layout, is_gzipped: bool) -> None:
        self._path, self._layout, self._is_gzipped = path, layout, is_gzipped
        self._volume = as_volume(layout.table)
        # Not every viewer reads signed bytes.
        self._dtype = np.dtype(layout.precision if len(layout.lines) > 1 else "int16")
        self._scratch = tempfile.TemporaryFile(dir=os.path.dirname(path))  # noqa: SIM115
        self._blocks: list[tuple[int, Region]] = []  # where each starts, and its (k, j, i)

    def write(self, region: Region, layers: Layers) -> None:
        """Set a block aside, line by line, in the file's order."""
        axes = self._volume.axes[::-1]
        box = (slice(0, 1), *(region[axis] for axis in axes))[-3:]
        self._blocks.append((self._scratch.tell(), box))
        for name in self._layout.names:
            for line in layers[name]:
                turned = np.moveaxis(line, axes, range(len(axes)))
                self._scratch.write(np.ascontiguousarray(turned, self._dtype).data)

    def seal(self, attributes: Mapping[str, str]) -> None:
        """Write the header and the voxels."""
        header = self._header({**attributes, _LINES: self._layout.lines})
        with open(self._path, "wb") as plain, contextlib.ExitStack() as stack:
            file: Any = plain
            if self._is_gzipped:
                file = stack.enter_context(gzip.GzipFile("", "wb", 1, plain, mtime=0))
            header.write_to(file)
            for line in range(len(self._layout.lines)):
                for slab in self._slabs(line):
                    file.write(slab.data.cast("B"))

    def close(self) -> None:
        """Let go of the scratch file."""
        self._scratch.close()

    def _header(self, described: Mapping[str, Any]) -> Any:
        volume, count = self._volume, len(self._layout.lines)
        shape = volume.shape + (count,) * (count > 1)
        header = nibabel.Nifti1Header() if max(shape) <= _LONGEST else nibabel.Nifti2Header()
        header.set_data_shape(shape)
        header.set_data_dtype(self._dtype)
        header.set_xyzt_units(volume.units)
        header["pixdim"][1:4] = volume.zooms
        for form, (affine, code) in volume.forms.items():
            getattr(header, f"set_{form}")(affine, int(code))
        if count == 1:
            header.set_intent("label", name="cluster")
        header.extensions.append(Nifti1Extension(_COMMENT, json.dumps(described).encode()))
        return header

    def _slabs(self, line: int) -> Iterator[np.ndarray]:
        """A volume, some slices at a time."""
        (width, height, depth), size = self._volume.shape, self._dtype.itemsize
        step = max(SLAB_BYTES // (width * height * size), 1)
        for first in range(0, depth, step):
            slab = np.empty((min(step, depth - first), height, width), self._dtype)
            for offset, (k, j, i) in self._blocks:
                start, stop = max(k.start, first), min(k.stop, first + step)
                if start < stop:
                    part = slab[start - first : stop - first, j, i]
                    before = line * (k.stop - k.start) + start - k.start
                    self._scratch.seek(offset + before * math.prod(part.shape[1:]) * size)
                    stored = np.frombuffer(self._scratch.read(part.nbytes), self._dtype)
                    part[...] = stored.reshape(part.shape)
            yield slab


def read_attributes(file: File) -> dict[str, Any]:
    """What dfuzzy put in the header's extensions."""
    for extension in read_header(file).extensions:
        if extension.get_code() == _COMMENT and f'"{_LINES}"'.encode() in extension.content:
            return dict(json.loads(extension.content))
    return {}


def open_layers(file: File) -> xr.Dataset:
    """A result's layers, lazily."""
    bands = open_nifti(file)
    step = max(SLAB_BYTES // (bands.nbytes // bands.shape[2]), 1)
    return layers_in(bands, read_attributes(file)[_LINES], {bands.dims[2]: step})
