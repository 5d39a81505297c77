"""Results as rows: the identifying columns, then the layers. CSV and TSV are written here."""

import gzip
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from dfuzzy.io.dataframes.cells import as_text, is_number_type
from dfuzzy.io.dataframes.row_frames import RowFrame
from dfuzzy.io.frames import LabelledFrame
from dfuzzy.io.storage.paths import ending
from dfuzzy.io.write.layout import Layers, Layout, Region, Writer, coordinates_of
from dfuzzy.io.write.signatures import header_line

_FORMULA = re.compile(r"\s*[-+=@]|[\t\r]")
_PLAIN_NUMBER = re.compile(r"[-+]?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")


def riders_for(layout: Layout, travels: bool = False) -> dict[str, Any]:
    """The identifiers that `Rows` must get among the layers."""
    frame = layout.table.frame
    return frame.riders(always=travels) if isinstance(frame, RowFrame) else {}


class Rows:
    """Turns blocks into DataFrames. One that `travels` to the workers holds no lazy table."""

    def __init__(self, layout: Layout, travels: bool = False) -> None:
        self._dims, self._names, self.lines = layout.dims, layout.names, layout.lines
        self._computing: dict[str, Any] = {"scheduler": "sync"} if travels else {}  # within a task
        self.coords: dict[str, Any] = {}  # a grid's, which become columns
        self.mappings: dict[str, Any] = {}  # its CRS, which does not
        frame = layout.table.frame
        self._identify = frame.identifier(travels) if isinstance(frame, RowFrame) else None
        if isinstance(frame, LabelledFrame):
            for name, variable in coordinates_of(layout.table).variables.items():
                is_mapping = name == frame.attrs.get("grid_mapping")
                (self.mappings if is_mapping else self.coords)[str(name)] = variable

    def of(self, region: Region, layers: Layers) -> pd.DataFrame:
        """A row for each sample of a block."""
        n_rows = math.prod(part.stop - part.start for part in region)
        columns = {}
        if self._identify:
            columns = dict(self._identify(region[0].start, region[0].stop, layers).items())
        columns = columns or self._positions(region)
        lines = (line for name in self._names for line in layers[name].reshape(-1, n_rows))
        return pd.DataFrame(columns | dict(zip(self.lines, lines, strict=True)), copy=False)

    def _positions(self, region: Region) -> dict[str, Any]:
        """Each sample's coordinates, or its position along a dimension that has none."""
        where = dict(zip(self._dims, region, strict=True))
        sizes = {dim: part.stop - part.start for dim, part in where.items()}
        numbers = np.meshgrid(
            *(np.arange(p.start, p.stop) for p in region), indexing="ij", copy=False
        )
        columns = {
            dim: x.ravel() for dim, x in zip(where, numbers, strict=True) if dim not in self.coords
        }
        for name, variable in self.coords.items():
            part = variable.to_base_variable().isel(where, missing_dims="ignore")
            part = part.compute(**self._computing)
            values = part.set_dims(sizes).values.ravel()
            values = values.astype(str) if values.dtype.kind in "OS" else values
            columns[name] = pd.array(values, "string") if values.dtype.kind in "UT" else values
        return {name: columns[name] for name in (*where, *columns)}


class TextWriter(Writer):
    """CSV or TSV in UTF-8, gzipped if the path says so."""

    def __init__(self, path: str, layout: Layout, name: str) -> None:
        suffix, gzipped = ending(name)
        opener: Any = gzip.open if gzipped else open
        self._stream = opener(path, "wt", encoding="utf-8", newline="")
        self._separator = "," if suffix == ".csv" else "\t"
        self._rows, self._is_first = Rows(layout), True
        self.riders = riders_for(layout)

    def write(self, region: Region, layers: Layers) -> None:
        """Add a block's rows."""
        rows = self._rows.of(region, layers)
        for name, dtype in rows.dtypes.items():
            if not is_number_type(dtype) and dtype.kind != "M":
                rows[name] = as_text(rows[name]).map(_inert, na_action="ignore")
        if self._is_first:
            self._stream.write(header_line(list(map(_inert, rows.columns)), self._separator))
        # With both characters in the line end, either one inside a cell gets it quoted.
        rows.to_csv(
            self._stream, sep=self._separator, header=False, index=False, lineterminator="\r\n"
        )
        self._is_first = False

    def seal(self, attributes: Mapping[str, str]) -> None:
        """Text has no place for a model."""

    def close(self) -> None:
        """Close the file."""
        self._stream.close()


def _inert(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text) else text
