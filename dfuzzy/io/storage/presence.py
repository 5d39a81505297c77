"""zarr reads a chunk that it cannot find as fill values, even if the whole array is gone."""

import copy
from inspect import getattr_static
from typing import Any

import zarr
from zarr.storage import FsspecStore, LocalStore, ObjectStore, WrapperStore

from dfuzzy.io.storage.redaction import redacted


class _PresentStore(WrapperStore[Any]):
    """An array's store, in which a chunk may be missing only while the array is there."""

    def __init__(self, store: Any, metadata_key: str) -> None:
        super().__init__(store)
        self.inner, self.metadata_key = store, metadata_key

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        try:
            found = await self.inner.get(key, prototype, byte_range)
            if found is None and not await self.inner.exists(self.metadata_key):
                raise FileNotFoundError(self.metadata_key)
        except FileNotFoundError as error:  # a store raises it too, if it cannot be opened
            raise FileNotFoundError(
                f"{redacted(self.inner)} is gone, or a worker cannot see the input there; keep "
                "it until its results are computed, in a place that all workers share"
            ) from error
        return found


def zarr_array_in(source: Any) -> Any:
    """The zarr array that `source` is, or that an xarray variable reads lazily; or None."""
    while link := _link(source):
        source = getattr(source, link)
    return source if isinstance(source, zarr.Array) else None


def is_far(source: Any) -> bool:
    """Whether something reads a zarr array through fsspec or obstore, as a rule over a network."""
    store = getattr(zarr_array_in(source), "store", None)
    return isinstance(getattr(store, "inner", store), FsspecStore | ObjectStore)


def _link(layer: Any) -> str | None:
    """Where one of xarray's lazy layers holds the next. It has no public way to its zarr array."""
    if type(layer).__name__ == "ZarrArrayWrapper":
        return "_array"
    if type(layer).__module__.startswith(("xarray.", "dfuzzy.")):
        own = [name for name in ("_data", "array") if getattr_static(layer, name, None) is not None]
        return own[0] if own else None
    return None


def insisting(source: Any, kind: type | None = None) -> Any:
    """A copy of what reads a zarr array, which fails where that is gone. Anything else as it is.

    The array becomes one of the subclass `kind`, if that is given.
    """
    array = zarr_array_in(source)
    if array is None or isinstance(store := array.store, _PresentStore):
        return source
    if link := _link(source):
        source = copy.copy(source)
        setattr(source, link, insisting(getattr(source, link), kind))
        return source
    if isinstance(store, LocalStore):  # workers start in other folders
        store = LocalStore(store.root.absolute(), read_only=store.read_only)
    name = "zarr.json" if array.metadata.zarr_format == 3 else ".zarray"
    present = _PresentStore(store, f"{array.path}/{name}".lstrip("/"))
    array = copy.deepcopy(array, {id(array.store): present})
    object.__setattr__(array, "__class__", kind or type(array))
    return array
