"""Whole mean shift fits."""

import tempfile

import mlpack
import sklearn.cluster
from scipy.spatial.distance import cdist

from benchmarks.common import Table, best, lazy_mixture, mixture, once, photograph
from dfuzzy import MeanShift

DATA = {
    "china.jpg": lambda: (photograph("china.jpg"), 30.0),
    "flower.jpg": lambda: (photograph("flower.jpg"), 30.0),
    "blobs, 250,000 x 2": lambda: (mixture(250_000, 2, 6, spread=0.08, seed=2), 0.16),
    "blobs, 250,000 x 5": lambda: (mixture(250_000, 5, 8, spread=0.15), 0.5),
    "blobs, 250,000 x 10": lambda: (mixture(250_000, 10, 10, spread=0.2), 1.0),
}


def main():
    table = Table(
        "Mean shift, in seconds (modes found), and scikit-learn's modes that dfuzzy matches",
        *("Data", "dfuzzy", "scikit-learn", "mlpack", "Ratio", "Matched"),
    )
    for name, make in DATA.items():
        X, h = make()
        X = X.astype(float)
        model = MeanShift(bandwidth=h, random_state=0)
        runs = [(best(lambda model=model, X=X: model.fit(X)), model.cluster_centers_)]
        peer = sklearn.cluster.MeanShift(bandwidth=h, bin_seeding=True, n_jobs=-1)
        runs.append(once(lambda peer=peer, X=X: peer.fit(X).cluster_centers_))
        runs.append(once(lambda X=X, h=h: mlpack.mean_shift(input_=X.copy(), radius=h)["centroid"]))
        matched = (cdist(runs[1][1], runs[0][1]).min(axis=1) < h / 10).sum()
        cells = (f"{seconds:.3g} ({len(modes)})" for seconds, modes in runs)
        table.add(
            name,
            *cells,
            min(runs[1][0], runs[2][0]) / runs[0][0],
            f"{matched} of {len(runs[1][1])}",
        )

    table = Table("Mean shift on 50M rows in zarr", "Features", "Seconds", "Passes", "Modes, of 8")
    for n_features, bandwidth in ((3, 0.2), (8, 0.45)):
        with tempfile.TemporaryDirectory() as folder:
            lazy_mixture(50_000_000, n_features, 8, 1_000_000, spread=0.1).to_zarr(folder)
            seconds, model = once(lambda h=bandwidth, f=folder: MeanShift(bandwidth=h).fit(f))
        table.add(n_features, seconds, model.n_passes_, len(model.cluster_centers_))


if __name__ == "__main__":
    main()
