"""Gaussian mixtures beside scikit-learn's: an iteration, and whole default fits."""

import numpy as np
import sklearn.mixture

from benchmarks.common import Table, best, mixture, once, per_iteration, photograph, shape, textbook
from dfuzzy import GaussianMixture


def ellipsoids(n_rows, n_features, n_clusters, spread, dtype):
    """A mixture of unequal clusters, each with a random covariance."""
    rng = np.random.default_rng(0)
    sizes = rng.multinomial(n_rows, rng.dirichlet(np.full(n_clusters, 5)))
    shapes = rng.normal(size=(n_clusters, n_features, n_features)) * spread / n_features**0.5
    groups = [
        rng.normal(size=n_features) + rng.normal(size=(size, n_features)) @ factor
        for size, factor in zip(sizes, shapes, strict=True)
    ]
    return rng.permutation(np.vstack(groups)).astype(dtype)


DATA = {
    "separate": lambda: (mixture(500_000, 16, 16, "float64", spread=0.3), 16),
    "overlapping": lambda: (mixture(500_000, 8, 8, "float32", spread=0.8), 8),
    "ellipsoids": lambda: (ellipsoids(1_000_000, 10, 12, 0.7, "float32"), 12),
    "china.jpg": lambda: (photograph("china.jpg", 2).astype("d"), 8),
    "flower.jpg": lambda: (photograph("flower.jpg", 2).astype("d"), 12),
}


def iterations():
    table = Table(
        "An iteration over 1M x 16 with 16 components, in ms",
        *("Covariance", "dtype", "dfuzzy", "scikit-learn", "Ratio"),
    )
    for covariance in ("full", "diag"):
        for dtype in ("float32", "float64"):
            X = mixture(1_000_000, 16, 16, dtype)
            ours = per_iteration(textbook(GaussianMixture(covariance=covariance), X, X[:16]), 5)
            peer = sklearn.mixture.GaussianMixture(
                16, covariance_type=covariance, init_params="random_from_data", tol=0, reg_covar=1
            )
            short, long = (
                once(lambda n=n, X=X, peer=peer: peer.set_params(max_iter=n).fit(X))[0]
                for n in (1, 3)
            )
            table.add(
                covariance, dtype, 1e3 * ours, 500 * (long - short), (long - short) / 2 / ours
            )


def fits():
    table = Table(
        "A default fit: seconds, and the log-likelihood of a row",
        *("Data", "Rows x features, clusters", "dtype", "dfuzzy", "Passes", "Likelihood"),
        *("scikit-learn", "Iterations", "Likelihood", "Ratio"),
    )
    for name, make in DATA.items():
        X, count = make()
        model = GaussianMixture(count, random_state=0)
        ours = best(lambda model=model, X=X: model.fit(X), repeats=2)
        peer = sklearn.mixture.GaussianMixture(count, random_state=0)
        theirs, _ = once(lambda peer=peer, X=X: peer.fit(X))
        own = ours, model.n_passes_, f"{-model.objective_ / len(X):.4f}"
        other = theirs, peer.n_iter_, f"{peer.score(X):.4f}"
        table.add(name, shape(*X.shape, count), X.dtype, *own, *other, theirs / ours)


if __name__ == "__main__":
    iterations()
    fits()
