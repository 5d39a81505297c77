"""The peers, each as `fit(n_iter)`, which gives its centres after that many iterations."""

import contextlib
import io

import faiss
import fcmeans
import numpy as np
import skfuzzy
import sklearn.cluster
from tribbleclustering.cfcm import fuzzy_c_means

KMEANS_ESTIMATORS = {"scikit-learn": sklearn.cluster.KMeans}
with contextlib.suppress(ImportError):  # it exists for x86 only
    import sklearnex.cluster

    KMEANS_ESTIMATORS["intelex"] = sklearnex.cluster.KMeans


def fcm(X, n_clusters, m):
    """Each from its own seeded start."""

    def tribble(n_iter):
        return fuzzy_c_means(X, n_clusters, m, max_iter=n_iter, random_state=0)[0]

    def fuzzy_cmeans(n_iter):
        model = fcmeans.FCM(n_clusters=n_clusters, m=m, max_iter=n_iter, random_state=0)
        model.error = 0  # its centres merge on wide rows, and it would stop early
        model.fit(X)
        return model.centers

    def scikit_fuzzy(n_iter):
        return skfuzzy.cmeans(X.T, n_clusters, m, error=0, maxiter=n_iter + 1, seed=0)[0]

    return {"tribble": tribble, "fuzzy-c-means": fuzzy_cmeans, "scikit-fuzzy": scikit_fuzzy}


def faiss_kmeans(X, n_clusters, start=None, **options):
    """faiss on all the rows, not on its usual sample."""
    model = faiss.Kmeans(X.shape[1], n_clusters, max_points_per_centroid=len(X), **options)
    with contextlib.redirect_stderr(io.StringIO()):
        model.train(X, init_centroids=start)
    return model


def kmeans(X, start):
    """Each from the given start. faiss has float32 only."""

    def estimator(kind):
        return lambda n: kind(len(start), init=start, max_iter=n, tol=0).fit(X).cluster_centers_

    peers = {name: estimator(kind) for name, kind in KMEANS_ESTIMATORS.items()}
    if X.dtype == np.float32:
        peers["faiss"] = lambda n: faiss_kmeans(X, len(start), start, niter=n).centroids
    return peers
