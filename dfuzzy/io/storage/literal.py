"""A remote zarr store whose path is no glob."""

import contextlib

from zarr.storage import FsspecStore


class LiteralStore(FsspecStore):
    """zarr deletes each chunk that holds only fill, by glob: run[1].zarr would hit run1.zarr."""

    async def delete(self, key: str) -> None:
        """Remove one object."""
        with contextlib.suppress(FileNotFoundError):
            await self.fs._rm_file(f"{self.path}/{key}")  # fsspec's name for the coroutine
