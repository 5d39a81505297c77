"""Plain NumPy versions of the fuzzy family: each model's reduced objective, and one iteration."""

import numpy as np

from tests import plain


def typicalities(cost, eta, b=1, h=2):
    return 1 / (1 + (b * cost / eta) ** (1 / (h - 1)))


def pfcm_objective(X, centers, eta, m=2, a=1, b=1, h=2, weights=1):
    cost = plain.squared(X, centers)
    t, u = typicalities(cost, eta, b, h), plain.memberships(cost, m)
    terms = (a * u**m + b * t**h) * cost + eta * (1 - t) ** h
    return (weights * terms.sum(axis=1)).sum()


def pfcm_step(X, centers, eta, m=2, a=1, b=1, h=2, weights=1):
    cost = plain.squared(X, centers)
    pulls = a * plain.memberships(cost, m) ** m + b * typicalities(cost, eta, b, h) ** h
    return plain.means(X, pulls * np.reshape(weights, (-1, 1)))


def kernel_cost(X, centers, sigma):
    return -2 * np.expm1(-plain.squared(X, centers) / sigma**2)


def kernel_step(X, centers, sigma, m, weights=1):
    cost = kernel_cost(X, centers, sigma)
    return plain.means(X, plain.pull(cost, m, weights) * (1 - cost / 2))


def minkowski_cost(X, centers, p, power):
    sizes = abs(X[:, None] - centers)
    top = sizes.max(axis=2)  # dividing by it keeps a high p from overflowing
    return (top * np.linalg.norm(sizes / top[..., None], p, axis=2)) ** (2 * power)


def minkowski_bound(z, p, eps, tau):
    """The smoothed squared norm q of offsets z, with the slope f and bend a of its bound."""
    if p < 2:
        y = np.sqrt(z**2 + eps**2)
        r = np.linalg.norm(y, p, axis=-1, keepdims=True)
        return r[..., 0] ** 2, (y / r) ** (p - 2) * z, (y / r) ** (p - 2)
    if p < np.inf:
        r = np.linalg.norm(z, p, axis=-1, keepdims=True)
        return r[..., 0] ** 2 + eps**2, np.sign(z) * r * (abs(z) / r) ** (p - 1), 0 * z + p - 1
    y = -np.sort(-abs(z), axis=-1)
    t = (y.cumsum(axis=-1) / (np.arange(1, z.shape[-1] + 1) + tau)).max(axis=-1, keepdims=True)
    over = np.maximum(abs(z) - t, 0)
    q = (1 + tau) * (t[..., 0] ** 2 + (over**2).sum(axis=-1) / tau) + eps**2
    second = y[..., 1:2] if z.shape[-1] > 1 else 0
    bend = 1 / np.maximum(1 - second / y[..., :1], tau / (1 + tau))
    return q, np.sign(z) * over * (1 + tau) / tau, bend + 0 * z


def minkowski_step(X, centers, p, power, eps, tau, m, weights=1):
    """The next centres, and the smoothed objective of the given ones."""
    q, slope, bend = minkowski_bound(X[:, None] - centers, p, eps, tau)
    pulls = (plain.pull(q**power, m, weights) * q ** (power - 1))[..., None]
    moved = centers + (pulls * slope).sum(axis=0) / (pulls * bend).sum(axis=0)
    return moved, plain.objective(q**power, m, weights)


def mahalanobis_cost(X, centers, covariances):
    shapes = np.linalg.inv(covariances)
    shapes *= np.linalg.det(covariances)[:, None, None] ** (1 / X.shape[1])
    z = X[:, None] - centers
    return np.einsum("kij,ijl,kil->ki", z, shapes, z)


def gk_step(X, centers, covariances, m, ridge, weights=1):
    pulls = plain.pull(mahalanobis_cost(X, centers, covariances), m, weights)
    centers = plain.means(X, pulls)
    z = X[:, None] - centers
    scatter = np.einsum("ki,kij,kil->ijl", pulls, z, z) + np.diag(ridge)
    return centers, scatter / pulls.sum(axis=0)[:, None, None]


def _inclusion_terms(X, sd, centers, spreads, omega):
    z, sd = X[:, None] - centers, sd[:, None]
    with np.errstate(divide="ignore"):
        theta = np.minimum(omega / (4 * sd**2), 0.5)
    return z, sd, theta, (sd + spreads) ** 2 - z**2 / 9


def inclusion_cost(X, sd, centers, spreads, omega):
    z, sd, theta, overlap = _inclusion_terms(X, sd, centers, spreads, omega)
    reward = theta * np.maximum(overlap, 0) - 4 * theta * sd**2 / (1 - theta)
    return (z**2 + (spreads - sd) ** 2 - reward).sum(axis=2)


def inclusion_step(X, sd, centers, spreads, omega, m, weights=1):
    g = plain.pull(inclusion_cost(X, sd, centers, spreads, omega), m, weights)[..., None]
    z, sd, theta, overlap = _inclusion_terms(X, sd, centers, spreads, omega)
    o = theta * (overlap > 0)
    move = (g * (1 + o / 9) * z).sum(axis=0) / (g * (1 + o / 9)).sum(axis=0)
    return centers + move, (g * (1 + o) * sd).sum(axis=0) / (g * (1 - o)).sum(axis=0)
