"""Clusters with a covariance each: Mahalanobis distances, and the sums behind new covariances.

A *whitening* W turns an offset z from a centre into W z, of unit covariance. It is lower
triangular, (clusters, features, features), or else diagonal, (clusters, features).
"""

import numpy as np

from dfuzzy.kernels import sums
from dfuzzy.kernels.program import step
from dfuzzy.kernels.simd import (
    Array,
    element,
    filled,
    fma,
    lanes,
    load,
    load2,
    load4,
    sqrt,
    store,
    total,
)
from dfuzzy.kernels.sums import add_products
from dfuzzy.kernels.sweep import Sweep


@step
def _whitened_squares(tile: Array, centers: Array, whitening: Array, z: Array, cost: Array) -> None:
    """`whitening` has the clusters' lines one after another, each cluster's padded to fours."""
    n_features, height = tile.shape[0], z.shape[0]
    for i in range(cost.shape[0]):
        for r in range(0, tile.shape[1], 2 * lanes(tile)):
            squares = zero = filled(load2(tile, 0, r), 0)
            for k in range(0, n_features, 4):
                line = i * height + k
                # The four features on the diagonal are new here, and the later lines need them.
                j1, j2 = min(k + 1, n_features - 1), min(k + 2, n_features - 1)
                j3 = min(k + 3, n_features - 1)
                x = load2(tile, k, r) - element(centers, i, k)
                store(z, k, 0, x)
                a, b = x * element(whitening, line, k), x * element(whitening, line + 1, k)
                c, d = x * element(whitening, line + 2, k), x * element(whitening, line + 3, k)
                x = load2(tile, j1, r) - element(centers, i, j1)
                store(z, k + 1, 0, x)
                b = fma(x, element(whitening, line + 1, k + 1), b)
                c = fma(x, element(whitening, line + 2, k + 1), c)
                d = fma(x, element(whitening, line + 3, k + 1), d)
                x = load2(tile, j2, r) - element(centers, i, j2)
                store(z, k + 2, 0, x)
                c = fma(x, element(whitening, line + 2, k + 2), c)
                d = fma(x, element(whitening, line + 3, k + 2), d)
                x = load2(tile, j3, r) - element(centers, i, j3)
                store(z, k + 3, 0, x)
                d = fma(x, element(whitening, line + 3, k + 3), d)
                for j in range(k):
                    x = load2(z, j, 0)
                    a = fma(x, element(whitening, line, j), a)
                    b = fma(x, element(whitening, line + 1, j), b)
                    c = fma(x, element(whitening, line + 2, j), c)
                    d = fma(x, element(whitening, line + 3, j), d)
                squares = fma(a, a, fma(b, b, squares)) + fma(c, c, fma(d, d, zero))
            store(cost, i, r, squares)


@step
def _scaled_squares(tile: Array, centers: Array, whitening: Array, cost: Array) -> None:
    for i in range(cost.shape[0]):
        for r in range(0, tile.shape[1], 4 * lanes(tile)):
            squares = filled(load4(tile, 0, r), 0)
            for j in range(tile.shape[0]):
                z = (load4(tile, j, r) - element(centers, i, j)) * element(whitening, i, j)
                squares = fma(z, z, squares)
            store(cost, i, r, squares)


@step
def _add_scatters(
    tile: Array, centers: Array, pull: Array, root: Array, z: Array, force: Array, scatter: Array
) -> None:
    # With the root of the pull in each offset, the products read one buffer, which stays cached.
    for i in range(pull.shape[0]):
        for r in range(0, tile.shape[1], lanes(tile)):
            store(root, 0, r, sqrt(load(pull, i, r)))
        for j in range(tile.shape[0]):
            center, running = element(centers, i, j), filled(load4(tile, 0, 0), 0)
            for r in range(0, tile.shape[1], 4 * lanes(tile)):
                offset = (load4(tile, j, r) - center) * load4(root, 0, r)
                running = fma(offset, load4(root, 0, r), running)
                store(z, j, r, offset)
            force[i, j] += total(running)
        add_products(z, z, True, scatter[i])


@step
def _add_squares(tile: Array, centers: Array, pull: Array, force: Array, scatter: Array) -> None:
    for i in range(pull.shape[0]):
        for j in range(tile.shape[0]):
            first = second = filled(load4(tile, 0, 0), 0)
            for r in range(0, tile.shape[1], 4 * lanes(tile)):
                z = load4(tile, j, r) - element(centers, i, j)
                pulled = z * load4(pull, i, r)
                first, second = first + pulled, fma(pulled, z, second)
            force[i, j] += total(first)
            scatter[i, j] += total(second)


def whitened_squares(sweep: Sweep, centers: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    """|W z|**2 for each cluster."""
    (n_clusters, n_features), cost = centers.shape, sweep.buffer(len(centers))
    centers = sweep.constant(centers)
    if whitening.ndim == 2:
        sweep.add(_scaled_squares, sweep.values, centers, sweep.constant(whitening), cost)
        return cost
    height = n_features + -n_features % 4
    padded = np.zeros((n_clusters, height, height), sweep.dtype)
    padded[:, :n_features, :n_features] = whitening
    lines, offsets = padded.reshape(-1, height), sweep.buffer(height)
    sweep.add(_whitened_squares, sweep.values, centers, lines, offsets, cost)
    return cost


def scatter_sums(
    sweep: Sweep, centers: np.ndarray, pull: np.ndarray, *, diagonal: bool = False
) -> dict[str, np.ndarray]:
    """With g the pull, `mass` (g), `force` (g z) and the lower triangle of `scatter` (g z z')."""
    (n_clusters, n_features), force = centers.shape, np.zeros(centers.shape)
    given = sweep.values, sweep.constant(centers), pull
    if diagonal:
        scatter = np.zeros(centers.shape)
        sweep.add(_add_squares, *given, force, scatter)
    else:
        padded = np.zeros((n_clusters, *sums.padded_sums(n_features, n_features).shape))
        sweep.add(_add_scatters, *given, sweep.buffer(), sweep.buffer(n_features), force, padded)
        scatter = padded[:, :n_features, :n_features]
    return {"mass": sums.totals(sweep, pull)[:, None], "force": force, "scatter": scatter}
