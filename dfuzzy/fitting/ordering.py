"""How clusters are numbered."""

import numpy as np

from dfuzzy.fitting.fitted import Fitted
from dfuzzy.io.request import locate


def standard_order(centers: np.ndarray) -> np.ndarray:
    """Ascending by the sum over the features j = 1, 2, ... of centre[j] / sqrt(j).

    Any one feature, or their plain sum, would tie on grids and on standardised rows.
    """
    return np.argsort(centers @ np.arange(1, centers.shape[1] + 1) ** -0.5, kind="stable")


def matching_order(model: Fitted, reference: Fitted) -> np.ndarray:
    """The order of a model's clusters that puts them closest to those of a reference."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    ours, theirs = model.centers, reference.centers
    if ours.shape != theirs.shape:
        raise ValueError(
            f"the reference must have the same (clusters, features), {ours.shape}; "
            f"it has {theirs.shape}"
        )
    if model.schema.names and reference.schema.names:
        theirs = theirs[:, locate(model.schema.names, reference.schema.names, "feature")]
    scaled = model.scaling.to_scaled
    return np.asarray(linear_sum_assignment(cdist(scaled(theirs), scaled(ours), "sqeuclidean"))[1])
