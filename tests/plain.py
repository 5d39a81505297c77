"""Plain NumPy versions of the mathematics, which judge the kernels; and data to judge on."""

import json
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris

# Pal, Pal, Keller and Bezdek 2005: two diamonds, an inlier and an outlier.
_DIAMOND = [(5, 0), (3.34, -1.67), (3.34, 0), (3.34, 1.67), (1.67, 0)]
X12 = np.array(
    [(-x, -y) for x, y in _DIAMOND] + _DIAMOND[::-1] + [(0, 0), (0, 10)],
    dtype=float,
)


def r_cases(estimator):
    """What R's e1071 and ppclust give, each case with its rows and weights."""
    cases = json.loads(Path(__file__).with_name("r_reference.json").read_text())
    for case in cases:
        case["X"] = load_iris().data if case["data"] == "iris" else X12
        case["weights"] = 1 + np.arange(len(case["X"])) % 3 if "sample_weight" in case else None
    return [case for case in cases if case["estimator"] == estimator]


def squared(X, centers):
    """Squared distances; partial ones for rows with gaps."""
    offsets = X[:, None].astype(float) - centers
    return np.nanmean(offsets**2, axis=2) * X.shape[1]


def memberships(cost, m):
    if m == 1:
        return np.eye(cost.shape[1])[cost.argmin(axis=1)]
    lowest = cost.min(axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        ratios = np.where(cost == lowest, 1, lowest / cost) ** (1 / (m - 1))
    return ratios / ratios.sum(axis=1, keepdims=True)


def pull(cost, m, weights=1):
    return memberships(cost, m) ** m * np.reshape(weights, (-1, 1))


def objective(cost, m, weights=1):
    return (pull(cost, m, weights) * cost).sum()


def means(X, pulls):
    present = ~np.isnan(X) / (~np.isnan(X)).mean(axis=1, keepdims=True)
    return pulls.T @ (np.nan_to_num(X) * present) / (pulls.T @ present)


def fcm_step(X, centers, m, weights=1):
    return means(X, pull(squared(X, centers), m, weights))


def mixture(n_rows, n_features, n_clusters, spread, seed=0, dtype=float):
    """Rows around standard normal means, and those means."""
    rng = np.random.default_rng(seed)
    centers = rng.normal(size=(n_clusters, n_features))
    rows = centers[rng.integers(n_clusters, size=n_rows)]
    return (rows + spread * rng.normal(size=rows.shape)).astype(dtype), centers


def finds_all(centers, truth):
    """Whether each true mean is nearest to a different centre, and the reverse."""
    gaps = cdist(centers, truth)
    return len(set(gaps.argmin(axis=0))) == len(set(gaps.argmin(axis=1))) == len(truth)


def worst_miss(centers, truth):
    """How far the true mean that is served worst lies from a centre."""
    return cdist(centers, truth).min(axis=0).max()


def textbook(model, init, n_iter):
    """The model, set to make exactly `n_iter` plain iterations from `init`."""
    return model.set_params(
        n_clusters=len(init), init=init, accelerate=False, tol=0, max_iter=n_iter
    )


def with_outliers(seed=0):
    """Three tight clusters with 8% more rows scattered to one side; and the clusters' means."""
    rng = np.random.default_rng(seed)
    truth = np.array([[0.0, 0], [5, 0], [0, 5]])
    inliers = rng.normal(truth.repeat(300, axis=0), 0.5)
    return np.r_[inliers, rng.uniform(3, 15, (80, 2))], truth


def assert_nothing_lower(objective, start, allowance=1e-7):
    """A general optimiser, started at a result, gains less than a relative `allowance`."""
    at_start = objective(start)
    for method in ("BFGS", "Powell"):
        found = minimize(
            lambda x: objective(x.reshape(start.shape)) / at_start,
            start.ravel(),
            method=method,
            # Powell's line searches must stay in the basin.
            bounds=np.c_[start.ravel() - 0.1, start.ravel() + 0.1] if method == "Powell" else None,
            options={"maxiter": 20},
        )
        assert found.fun > 1 - allowance
