"""For models whose clusters have covariances: their states, their sums and their starts.

A state holds a covariance as its Cholesky factor, which has the units of a centre, and which any
leap leaves a factor of some covariance.
"""

import numpy as np

from dfuzzy.fitting.seeding import Seeder
from dfuzzy.fitting.starts import Setup
from dfuzzy.runtime.jobs import Sums

MAX_ENTRIES = 2**26  # of all covariances together


def state_shape(n_clusters: int, n_features: int) -> tuple[int, int]:
    """The shape of what `pack` gives. One that is too large is refused."""
    if (entries := n_clusters * n_features**2) > MAX_ENTRIES:
        raise ValueError(
            f"n_clusters * features**2 is {entries:,} and the limit is {MAX_ENTRIES:,}; "
            "use fewer features, for instance principal components"
        )
    return n_clusters, n_features * (n_features + 3) // 2


def pack(centers: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Each centre, then the lower triangle of its covariance's factor."""
    try:
        factors = np.linalg.cholesky(covariances)
    except np.linalg.LinAlgError as error:
        raise ValueError(
            "a cluster's covariance is singular, as when features are constant or collinear; "
            "raise regularization"
        ) from error
    factors = np.broadcast_to(factors, (len(centers), *factors.shape[-2:]))
    return np.hstack([centers, factors[:, np.tri(centers.shape[1], dtype=bool)]])


def factors_of(state: np.ndarray, n_features: int) -> np.ndarray:
    """The factors that `pack` put in a state."""
    factors, lower = np.zeros((len(state), n_features, n_features)), np.tri(n_features, dtype=bool)
    factors[:, lower] = state[:, n_features : n_features + lower.sum()]
    return factors


def moments(sums: Sums, live: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From `scatter_sums`, how far these clusters' means have moved, and their covariances."""
    mass, scatter = sums["mass"][live], sums["scatter"][live]
    moves = sums["force"][live] / mass
    if scatter.ndim == 2:
        return moves, scatter / mass - moves**2
    scatter = np.where(np.tri(moves.shape[1], dtype=bool), scatter, scatter.mT)
    return moves, scatter / mass[:, None] - moves[:, None] * moves[:, :, None]


def whitened_start(setup: Setup, ridge: np.ndarray) -> list[np.ndarray]:
    """States from k-means on whitened rows, which does not cut across long clusters side by side.

    Every cluster has the covariance of all the rows, with `ridge` on its diagonal.
    """
    if not setup.settings.searches:
        return []
    rows, rng = setup.overview.coreset, setup.overview.rng(0, 4)
    if setup.reach:
        rows = rows.subset(rows.nearest(setup.crisp).cost <= setup.reach**2)
    if len(rows) <= len(setup.crisp):
        return []
    covariance = np.atleast_2d(np.cov(rows.points.T, aweights=rows.weights, ddof=0)) + np.diag(
        ridge
    )
    factor = np.linalg.cholesky(covariance)
    whitened = np.linalg.solve(factor, rows.points.T).T.astype(rows.points.dtype)
    seeder = Seeder(whitened, rows.weights, len(setup.crisp))
    seeds = seeder.plus_plus(rng)
    found = seeder.search(seeds, rng)[:2] if len(seeds) == len(setup.crisp) else []
    return [pack(centers @ factor.T, covariance) for centers, _ in found]
