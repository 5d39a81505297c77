"""Turning the features to leave out into the features to use."""

from collections.abc import Sequence
from typing import Any

from dfuzzy.io.read.inputs import is_a, is_tabular, opened, read_table
from dfuzzy.io.request import Request, as_list, locate
from dfuzzy.io.scenes import Scenes


def features_without(X: Any, excluded: Sequence[Any], request: Request) -> list[Any]:
    """The columns, variables, bands or positions that `request` would use, less those excluded."""
    X = opened(X)
    X = next(iter(X.values())) if isinstance(X, Scenes) else X
    given = None if request.features is None else as_list(request.features)
    names: list[Any]
    if is_tabular(X):
        from dfuzzy.io.dataframes.choosing import feature_columns, locate_columns
        from dfuzzy.io.dataframes.parts import meta_of
        from dfuzzy.io.dataframes.tabular import as_rows

        meta = meta_of(rows := as_rows(X))
        names, unwanted = [str(name) for name in meta.columns], locate_columns(excluded, meta)
        used = feature_columns(rows, request, unwanted)
    else:
        if is_a(X, "xarray", "DataArray", "Dataset"):
            from dfuzzy.io.read.bands import by_number
            from dfuzzy.io.read.labelled import choices

            names = choices(X, request)
            excluded, given = by_number(X, excluded), by_number(X, given or ())
        else:
            names = list(
                range(read_table(X, Request(request.sizing, None, request.feature_dims)).width)
            )
        used = locate(given or names, names, "feature")
        unwanted = locate(dict.fromkeys(excluded), names, "feature")
    if not (kept := [names[position] for position in used if position not in unwanted]):
        raise ValueError("every feature is excluded; leave at least one")
    return kept
