"""Each cluster's most central rows, as a table that says which they are."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from dfuzzy.estimator.riders import riders_in, with_riders
from dfuzzy.fitting.layers import Predictor
from dfuzzy.fitting.representatives import Representatives, ranks
from dfuzzy.io.dataframes.row_frames import RowFrame
from dfuzzy.io.frames import CLUSTER, LabelledFrame, free_names
from dfuzzy.io.table import Table
from dfuzzy.io.write.layout import coordinates_of
from dfuzzy.runtime.passes import single_pass


def representatives(predictor: Predictor, table: Table, count: int) -> pd.DataFrame:
    """The table that `Model.representatives` describes."""
    frame, plain = table.frame, table.columns
    if isinstance(frame, RowFrame) and (riders := frame.riders()):
        table = with_riders(table, riders)
    columns = tuple(name for name in table.columns if name not in plain)
    job = Representatives(predictor.rule, predictor.state, count, columns, as_distances=True)
    (found,) = single_pass(table, predictor.preparation, [job])
    positions, sizes = found["position"], dict(zip(frame.dims, table.sample_shape, strict=True))
    if isinstance(frame, RowFrame):
        # A Dask DataFrame's rows have no fixed positions, but they have an index.
        named = {} if frame.seams else coordinates_at({}, sizes, positions)
        named |= dict(frame.identifiers_at(positions, riders_in(found)).items())
    else:
        coords = coordinates_of(table).variables if isinstance(frame, LabelledFrame) else {}
        named = coordinates_at(coords, sizes, positions)
    own = {CLUSTER: found["cluster"], "rank": ranks(found["cluster"]), "distance": found["cost"]}
    return pd.DataFrame(own | dict(zip(free_names(named, own), named.values(), strict=True)))


def coordinates_at(
    coords: Mapping[Any, Any], sizes: Mapping[Hashable, int], positions: np.ndarray
) -> dict[str, Any]:
    """Some samples' coordinates, or their positions along a dimension that has none."""
    indices = dict(zip(sizes, np.unravel_index(positions, tuple(sizes.values())), strict=True))
    found = {str(dim): index for dim, index in indices.items()}
    for name, variable in coords.items():
        if variable.dims and set(variable.dims) <= indices.keys():
            where = tuple(indices[dim] for dim in variable.dims)
            is_lazy = variable.chunks and len(positions)
            values = variable.data.vindex[where].compute() if is_lazy else variable.values[where]
            found[str(name)] = values.astype(object) if values.dtype.kind == "T" else values
    return found
