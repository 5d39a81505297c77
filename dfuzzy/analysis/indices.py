"""Validity indices, from the sums of one pass."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dfuzzy.estimator.base import Model
from dfuzzy.fitting.fitted import Fitted
from dfuzzy.fitting.summary import Summary
from dfuzzy.kernels import costs, rules
from dfuzzy.kernels.nearest import has_short_cut, nearest_centers
from dfuzzy.kernels.sweep import Block, Preparation, Sweep
from dfuzzy.runtime.passes import single_pass


@dataclass(frozen=True)
class Index:
    """How to read an index."""

    title: str
    higher_is_better: bool
    reading: str

    @property
    def better(self) -> str:
        """The direction in which it improves."""
        return "higher" if self.higher_is_better else "lower"


INDICES = {
    "silhouette": Index(
        "Fuzzy silhouette",
        True,
        "How much nearer rows are to their own centre than to the next: 1 for tight clusters far "
        "apart, 0 for rows that lie midway.",
    ),
    "partition_coefficient": Index(
        "Partition coefficient",
        True,
        "1 if every row belongs wholly to one cluster; 1/c if every row belongs equally to all c.",
    ),
    "modified_partition_coefficient": Index(
        "Modified partition coefficient",
        True,
        "The same on a scale from 0 to 1, which is fairer between numbers of clusters.",
    ),
    "partition_entropy": Index(
        "Partition entropy",
        False,
        "0 if no row is in doubt; ln c if every row belongs equally to all c clusters.",
    ),
    "xie_beni": Index(
        "Xie-Beni",
        False,
        "The scatter within clusters over the squared gap between the two closest centres. "
        "Above 1, those two are hardly distinct.",
    ),
    "kwon": Index(
        "Kwon",
        False,
        "Like Xie-Beni, with a penalty for very many clusters. It grows with the number of rows.",
    ),
    "fukuyama_sugeno": Index(
        "Fukuyama-Sugeno",
        False,
        "The scatter within clusters minus that between them; negative if the centres explain "
        "more than they leave. It grows with the number of rows.",
    ),
}
# These say nothing of a crisp partition.
MEMBERSHIP_INDICES = tuple(name for name in INDICES if "partition" in name)


def validity(model: Model, X: Any, sample_weight: Any = None, **aligned: Any) -> dict[str, float]:
    """Seven indices of how well a fitted model partitions X, from one pass.

    docs/choosing-clusters.md defines them. Compare them only on the same data and at one m.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfuzzy import FuzzyCMeans
    >>> X = load_iris().data
    >>> round(validity(FuzzyCMeans(3, random_state=0).fit(X), X)["partition_coefficient"], 3)
    0.783
    """
    if (n_clusters := model.fitted.n_clusters) < 2:
        raise ValueError(f"validity indices need at least 2 clusters; the model has {n_clusters}")
    table = model.read_fitted(X, aligned, sample_weight)
    how = model.fitted.predictor(table)
    (sums,) = single_pass(table, how.preparation, [Summary(how.rule, how.state)])
    if not has_weight(sums):
        raise ValueError("X has no usable row of positive weight; check its gaps and sample_weight")
    return indices(model.fitted, sums)


def has_weight(sums: Mapping[str, Any]) -> bool:
    """Whether any row counted in these sums."""
    return bool(sums["fuzzy_sizes"].sum() > 0)


def indices(fitted: Fitted, sums: Mapping[str, Any]) -> dict[str, float]:
    """The indices of a model with two or more clusters, from its `Summary` sums."""
    n_clusters, width = fitted.n_clusters, sums["moment"].shape[1]
    centers, weight = fitted.state[:, :width], sums["fuzzy_sizes"].sum()
    mass = sums["moment_mass"].sum(axis=0)
    mean = np.divide(sums["moment"].sum(axis=0), mass, out=centers.mean(axis=0), where=mass > 0)
    offsets = ((centers - mean) ** 2).sum(axis=1)
    separation = _least_squared_gap(centers)
    coefficient, scatter = sums["squares"].sum() / weight, sums["scatter"].sum()
    leads, silhouettes = sums["silhouette"]
    found = {
        "silhouette": silhouettes / leads if leads else 0,
        "partition_coefficient": coefficient,
        "modified_partition_coefficient": (n_clusters * coefficient - 1) / (n_clusters - 1),
        "partition_entropy": sums["entropy"][0] * math.log(n_clusters) / weight,
        "xie_beni": scatter / weight / separation if separation else math.inf,
        "kwon": (scatter + offsets.mean()) / separation if separation else math.inf,
        "fukuyama_sugeno": sums["cost"].sum() - sums["mass"] @ offsets,
    }
    return {name: float(value) for name, value in found.items()}


def _least_squared_gap(centers: np.ndarray) -> float:
    """Between any two centres. Each is its own nearest, so its second nearest counts."""
    sweep = Sweep(Block(centers), Preparation.as_is(centers.dtype, centers.shape[1]), len(centers))
    if has_short_cut(sweep, centers, 2):
        gaps = sweep.collect(nearest_centers(sweep, centers, 2).cost[1:])
    else:
        gaps = sweep.collect(rules.second_lowest(sweep, costs.squared_distances(sweep, centers)))
    sweep.run()
    return float(gaps.min())
