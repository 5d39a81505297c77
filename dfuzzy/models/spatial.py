"""Fuzzy c-means that also weighs each cell's neighbours (Chen and Zhang 2004, FCM_S1 and FCM_S2).

A row is a cell's values x and then its window's y. A state is each centre twice, to match.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from dfuzzy.estimator import checks
from dfuzzy.estimator.prototype import PrototypeModel
from dfuzzy.fitting.diagnostics import DataWarning
from dfuzzy.fitting.memberships import Fuzzy
from dfuzzy.fitting.rule import MeanRule, Rule
from dfuzzy.fitting.scaling import Scaling
from dfuzzy.fitting.search import Problem
from dfuzzy.fitting.seeding import Seeder
from dfuzzy.fitting.starts import Setup
from dfuzzy.io.read.inputs import opened, read_table
from dfuzzy.io.request import Request
from dfuzzy.io.scenes import Scenes, read_scenes
from dfuzzy.io.table import Table
from dfuzzy.io.windows import STATISTICS, beside_windows, spatial_axes, window_dtype
from dfuzzy.kernels import rules
from dfuzzy.kernels.program import step
from dfuzzy.kernels.simd import Array, element, filled, fma, lanes, load4, store
from dfuzzy.kernels.sweep import Sweep
from dfuzzy.runtime.jobs import Sums

MAX_WINDOW = 15
_DETAIL = 0.15  # the share of cells that may differ from their window for an edge or a thin line
_CAP = (3 / 1.44) ** 2  # Gaussian noise: three deviations, where all but that share is within 1.44
_ALPHA_PER_VARIANCE = 80  # the best alphas for a brain template under 3 to 15% of noise follow it


@step
def _weighted_squares(
    tile: Array, presence: Array | None, centers: Array, shares: Array, cost: Array
) -> None:
    half = tile.shape[0] // 2
    for i in range(centers.shape[0]):
        for r in range(0, tile.shape[1], 4 * lanes(tile)):
            total = filled(load4(tile, 0, r), 0)
            for part in range(2):
                squares = filled(total, 0)
                for j in range(part * half, (part + 1) * half):
                    z = load4(tile, j, r) - element(centers, i, j)
                    squares = fma(z if presence is None else z * load4(presence, j, r), z, squares)
                total += squares * element(shares, 0, part)
            store(cost, i, r, total)


@dataclass(frozen=True, kw_only=True)
class SpatialRule(MeanRule):
    """The loss is `|x - v|**2 + alpha * |y - v|**2`, and the cost that over `1 + alpha`."""

    alpha: float
    origin: np.ndarray  # what scaling takes from x, and leaves in y

    @property
    def parts(self) -> np.ndarray:
        """The weights of x and y, which sum to 1."""
        return np.array([1 / (1 + self.alpha), self.alpha / (1 + self.alpha)])

    def doubled(self, centers: np.ndarray) -> np.ndarray:
        """The state of the centres with which each line starts."""
        centers = centers[:, : len(self.origin)]
        return np.hstack([centers, centers + self.origin])

    def costs(self, sweep: Sweep, state: np.ndarray) -> np.ndarray:
        cost, constants = sweep.buffer(len(state)), (self.doubled(state), self.parts[None])
        inputs = sweep.values, sweep.presence, *map(sweep.constant, constants)
        sweep.add(_weighted_squares, *inputs, cost)
        return cost

    def loss(self, sweep: Sweep, cost: np.ndarray) -> tuple[np.ndarray, None]:
        return rules.times(sweep, cost, 1 + self.alpha), None

    def update(self, state: np.ndarray, sums: Sums) -> np.ndarray:
        own, around = np.hsplit(super().update(self.doubled(state), sums), 2)
        return self.doubled(self.parts[0] * own + self.parts[1] * (around - self.origin))

    def state_width(self, n_features: int) -> int:
        return 2 * n_features

    def check(self, n_clusters: int, n_features: int) -> None:
        checks.at_least("alpha_", self.alpha, 0)
        checks.require("origin_", self.origin, self.origin.shape == (n_features,), "one a feature")

    def attributes(self, state: np.ndarray, scaling: Scaling) -> dict[str, Any]:
        return {"alpha_": self.alpha, "origin_": self.origin}


def automatic_alpha(setup: Setup, rule: SpatialRule) -> float:
    """An alpha in proportion to the variance of the noise, in gaps between neighbouring centres.

    Only the part of `x - y` that points to the next centre can change a label, so only that counts.
    """
    overview, start = setup.overview, rule.doubled(setup.starts[0])
    if len(start) == 1:
        return 0.0
    state = Seeder.on(overview.coreset, len(start), setup.reach).lloyd(start)[0]
    rows, centers = overview.sample, state[:, : overview.n_features]
    gaps = centers[KDTree(centers).query(centers, [2])[1][:, 0]] - centers
    squares = (gaps**2).sum(axis=1, keepdims=True)
    ways = np.divide(gaps, squares, out=0 * gaps, where=squares > 0)[rows.nearest(state).labels]
    own, around = np.hsplit(rows.points, 2)
    offsets = (own - around + rule.origin) * (
        1 if rows.observed is None else np.hsplit(rows.observed, 2)[0]
    )
    noise = np.einsum("ij,ij->i", offsets, ways) ** 2
    noise = np.minimum(noise, _CAP * rows.quantile(noise, 1 - _DETAIL))
    return round(_ALPHA_PER_VARIANCE * float(np.average(noise, weights=rows.weights)), 2)


@dataclass(kw_only=True, repr=False, eq=False)
class SpatialCMeans(PrototypeModel):
    """Fuzzy c-means for images and volumes, in which a cell leans to its neighbours' cluster.

    A cell x whose window has the median or mean y costs `|x - v|**2 + alpha * |y - v|**2`.

    Parameters
    ----------
    n_clusters : int, default=8
    m : float or "auto", default="auto"
    window : int, default=3
        The window's side in cells; odd.
    alpha : float or "auto", default="auto"
        The weight of the window beside the cell's own. "auto" follows the noise, and so leaves a
        clean image sharp. `alpha_` is the value used.
    neighbors : "median" or "mean", default="median"
    spatial_dims : names or axes, default=None
        Where cells are neighbours. None takes the sample dimensions other than time, if there are
        two or three. The rows of a table have no neighbours, unless this names its axis.

    docs/reference.md has the parameters, attributes and methods that all models share.
    """

    m: float | str = "auto"
    noise: float | str | None = None
    window: int = 3
    alpha: float | str = "auto"
    neighbors: str = "median"
    spatial_dims: Any = None

    def formulate(self, setup: Setup) -> Problem:
        scaling = setup.overview.scaling
        rule = SpatialRule(Fuzzy(setup.m), alpha=0, origin=scaling.shift / scaling.divisor)
        alpha = automatic_alpha(setup, rule) if self.alpha == "auto" else float(self.alpha)
        return Problem(replace(rule, alpha=alpha), setup.starts)

    def restore(self, attributes: Mapping[str, Any]) -> Rule:
        alpha, origin = attributes["alpha_"], np.asarray(attributes["origin_"], float)
        return SpatialRule(Fuzzy(attributes["m_"]), alpha=alpha, origin=origin)

    def state_shape(self, n_features: int) -> tuple[int, int]:
        return self.n_clusters, 2 * n_features

    def read(
        self, X: Any, aligned: Mapping[str, Any], sample_weight: Any = None, **wishes: Any
    ) -> Table:
        grows = partial(_doubled_bytes, self.neighbors)
        request = self.request(aligned, sample_weight, **wishes)
        request = replace(request, needs_lengths=True, value_bytes=grows)
        if isinstance(X := opened(X), Scenes):
            return read_scenes(X, request, self._read_image)
        return self._read_image(X, request)

    def _read_image(self, X: Any, request: Request) -> Table:
        table = read_table(X, request)
        if not (axes := spatial_axes(table, self.spatial_dims)) and not request.expected:
            warnings.warn(
                "the rows lie on no grid, so they have no neighbours and the fit is plain fuzzy "
                "c-means; keep an image's own shape, or name a sequence's axis in spatial_dims",
                DataWarning,
                stacklevel=6,
            )
        partly = self.missing == "partial"
        return beside_windows(table, axes, self.window, self.neighbors, partly, request.sizing)

    def check_parameters(self) -> None:
        super().check_parameters()
        checks.one_of("scale", self.scale, (None, "standard", "robust"))
        checks.one_of("neighbors", self.neighbors, list(STATISTICS))
        checks.count("window", self.window, MAX_WINDOW)
        checks.require(
            "window", self.window, self.window > 1 and self.window % 2 == 1, "odd, from 3"
        )
        is_weight = checks.is_number(self.alpha) and float(self.alpha) >= 0
        checks.require(
            "alpha", self.alpha, is_weight or self.alpha == "auto", "at least 0, or 'auto'"
        )


def _doubled_bytes(statistic: str, stored: np.dtype) -> int:
    return 2 * window_dtype(stored, statistic).itemsize
