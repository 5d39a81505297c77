"""NumPy's `.npy` files."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dfuzzy.io.storage import paths
from dfuzzy.io.storage.paths import File


@dataclass(frozen=True)
class NpyFile:
    """An array in a file. Each read maps it anew, so that no pages stay with the process."""

    path: str
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def ndim(self) -> int:
        """How many axes it has."""
        return len(self.shape)

    @property
    def sources(self) -> list[str]:
        """The files that it reads."""
        return [self.path]

    def __getitem__(self, region: Any) -> np.ndarray:
        return np.array(np.lib.format.open_memmap(self.path, "r")[region], self.dtype)


def open_npy(file: File) -> np.ndarray | NpyFile:
    """The array, in memory if it is small. Pickled objects are refused."""
    path = file.local().path
    try:
        mapped = np.lib.format.open_memmap(path, "r")
    except (ValueError, EOFError) as error:
        raise ValueError(
            f"cannot read {file.name} as an array of numbers ({error}); write it with numpy.save"
        ) from error
    array = NpyFile(path, mapped.shape, mapped.dtype.newbyteorder("="))
    return array[...] if mapped.nbytes <= paths.SMALL_BYTES else array
