"""The length of a classic NetCDF file. Its library reads past the end without an error."""

import math
import os
from collections.abc import Iterator
from typing import IO

from dfuzzy.io.storage.paths import File

# For each version, the bytes of a count and of an offset.
_VERSIONS = {b"CDF\x01": (4, 4), b"CDF\x02": (4, 8), b"CDF\x05": (8, 8)}
_TYPE_BYTES = dict(enumerate((1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8), 1))


def check_length(file: File) -> None:
    """Refuse a local classic file that ends before its last value. Other files pass."""
    with open(file.path, "rb") as stream:
        try:
            widths = _VERSIONS.get(stream.read(4))
            is_whole = widths is None or _needed_bytes(stream, *widths) <= file.size
        except (EOFError, LookupError, OSError, ValueError):
            is_whole = False
    if not is_whole:
        raise ValueError(
            f"{file.name} is cut short or damaged: its {file.size:,} bytes do not hold all its "
            "variables; download or copy it again"
        )


def _needed_bytes(stream: IO[bytes], count_bytes: int, offset_bytes: int) -> int:
    """Where the last value ends. netCDF4 does not tell the offsets, so they are read here."""

    def number(size: int = count_bytes) -> int:
        if len(data := stream.read(size)) < size:
            raise EOFError
        return int.from_bytes(data, "big")

    def skip(size: int) -> None:
        stream.seek(_padded(size), os.SEEK_CUR)

    def entries() -> Iterator[None]:
        """Go through a list of dimensions, attributes or variables, to just after each name."""
        number(4)
        for _ in range(number()):
            skip(number())
            yield

    def skip_attributes() -> None:
        for _ in entries():
            skip(_TYPE_BYTES[number(4)] * number())

    n_records, lengths = number(), [number() for _ in entries()]
    skip_attributes()
    fixed: list[tuple[int, int]] = []
    records: list[tuple[int, int]] = []
    for _ in entries():
        shape = [lengths[number()] for _ in range(number())]  # 0 stands for the records
        skip_attributes()
        size = _TYPE_BYTES[number(4)] * math.prod(filter(None, shape))
        number()  # the stored size, which overflows
        (records if 0 in shape else fixed).append((number(offset_bytes), size))
    step = sum(size if len(records) == 1 else _padded(size) for _, size in records)
    last = [(start + (n_records - 1) * step, size) for start, size in records if n_records]
    return max((start + size for start, size in fixed + last), default=0)


def _padded(size: int) -> int:
    return size + -size % 4
