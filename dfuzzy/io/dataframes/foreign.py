"""Polars and Arrow tables as pandas, in types that lose nothing, and results as their own type."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from dfuzzy.extras import require_extra


def from_foreign(X: Any) -> pd.DataFrame:
    """Any table in memory that narwhals knows."""
    import narwhals.stable.v2 as nw

    def convert(column: Any) -> Any:
        is_whole = column.dtype.is_integer() or column.dtype == nw.Boolean
        if column.dtype.is_float() or (is_whole and not column.null_count()):
            return column.to_numpy()
        require_extra("parquet", "pyarrow")
        is_arrow = column.implementation.is_pyarrow()  # whose chunks `to_arrow` would copy
        return _from_arrow(column.to_native() if is_arrow else column.to_arrow(), is_gapless=False)

    table = nw.from_native(X, eager_only=True)
    columns = {column.name: convert(column) for column in table.iter_columns()}
    return pd.DataFrame(columns, pd.RangeIndex(len(table)), copy=False)


def library_of(X: Any) -> Any:
    """What `to_foreign` needs to know of X."""
    import narwhals.stable.v2 as nw

    return nw.from_native(X, eager_only=True).implementation


def to_foreign(result: np.ndarray, name: str, library: Any) -> Any:
    """A column, or a table with a column for each cluster."""
    import narwhals.stable.v2 as nw

    if result.ndim == 1:
        return nw.new_series(name, result, backend=library).to_native()
    return nw.from_dict({str(k): x for k, x in enumerate(result.T)}, backend=library).to_native()


def to_pandas(table: Any, gapless: Collection[str] = ()) -> pd.DataFrame:
    """An Arrow table, in NumPy's types where those lose nothing, and else in Arrow's."""
    columns = {name: _from_arrow(table[name], name in gapless) for name in table.column_names}
    return pd.DataFrame(columns, pd.RangeIndex(len(table)), copy=False)


def _from_arrow(column: Any, is_gapless: bool) -> Any:
    import pyarrow as pa

    kind = column.type
    # Few of Arrow's functions take views.
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    if pa.types.is_dictionary(kind):
        values = plain.get(kind.value_type, kind.value_type)
        return column.cast(pa.dictionary(pa.int32(), values, kind.ordered)).to_pandas()
    is_whole = pa.types.is_integer(kind) or pa.types.is_boolean(kind)
    if pa.types.is_floating(kind) or (is_whole and is_gapless):
        return column.to_numpy(zero_copy_only=False)
    return pd.arrays.ArrowExtensionArray(column.cast(plain[kind]) if kind in plain else column)
