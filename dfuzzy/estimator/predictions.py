"""A layer for each row, in the form of the input."""

import functools
from typing import Any

from dfuzzy.fitting.layers import Predictor
from dfuzzy.io.recipes import Recipe
from dfuzzy.io.table import Place, Table


def predicted(predictor: Predictor, table: Table, name: str) -> Any:
    """A layer, lazy if the table is. That of a Dask DataFrame is one more step in its own plan."""
    if (recipes := table.all_recipes()) is None:
        return table.frame.wrap(predictor.layers(table)[name], name)
    layer = Recipe.joined(functools.partial(_layer, predictor, table.place(), name), recipes)
    frame: Any = table.frame
    return frame.by_partition(layer, name)


def predicted_together(predictor: Predictor, table: Table) -> list[Any]:
    """Each of the predictor's layers, from one read unless they are steps in a DataFrame's plan."""
    if table.all_recipes() is None:
        return [table.frame.wrap(layer, name) for name, layer in predictor.layers(table).items()]
    return [predicted(predictor, table, name) for name in predictor.names]


def _layer(predictor: Predictor, place: Place, name: str, *arrays: Any) -> Any:
    return predictor.on_chunk(place, *arrays)[name]
