"""Sums over rows. A tile is summed in its own precision, and tiles are added in float64.

Each function returns arrays that are complete once the sweep has run.
"""

from typing import Any

import numpy as np

from dfuzzy.kernels.jit import inlined
from dfuzzy.kernels.program import step
from dfuzzy.kernels.rules import one_hot, product
from dfuzzy.kernels.shuffles import Group, add_four_totals, group_for, scatter
from dfuzzy.kernels.simd import VECTOR_BYTES, Array, Vector, filled, fma, lanes, load, load4, total
from dfuzzy.kernels.sweep import Sweep, aligned

Four = tuple[Vector, Vector, Vector, Vector]

_MOST_BANKED = 2048  # sums; four banks of more would not stay in the cache


@inlined
def four_lines(tile: Array, j: int, r: int) -> Four:
    """Lines j to j + 3 of a tile; the last line stands in for those past the end."""
    last = tile.shape[0] - 1
    return (
        load(tile, j, r),
        load(tile, min(j + 1, last), r),
        load(tile, min(j + 2, last), r),
        load(tile, min(j + 3, last), r),
    )


@inlined
def four_zeros(tile: Array) -> Four:
    """Four running sums, at their start."""
    zero = filled(tile, 0)
    return zero, zero, zero, zero


@inlined
def fma_four(g: Vector, x: Four, sums: Four) -> Four:
    """`g * x + sums` for each of four vectors."""
    a, b, c, d = sums
    return fma(g, x[0], a), fma(g, x[1], b), fma(g, x[2], c), fma(g, x[3], d)


@inlined
def add_products(pull: Array, tile: Array, lower: bool, sums: Array) -> None:
    """Add `pull @ tile.T` to `padded_sums`; if `lower`, only the lower triangle is sure to be."""
    last = pull.shape[0] - 1
    for j in range(0, tile.shape[0], 4):
        for i in range(j if lower else 0, last + 1, 2):
            first = second = four_zeros(tile)
            for r in range(0, tile.shape[1], lanes(tile)):
                x = four_lines(tile, j, r)
                first = fma_four(load(pull, i, r), x, first)
                second = fma_four(load(pull, min(i + 1, last), r), x, second)
            add_four_totals(sums, i, j, first)
            add_four_totals(sums, i + 1, j, second)


@step
def _add_products(pull: Array, tile: Array, sums: Array) -> None:
    add_products(pull, tile, False, sums)


@step
def _add_totals(tile: Array, sums: Array) -> None:
    for j in range(0, tile.shape[0], 4):
        a, b, c, d = four_zeros(tile)
        for r in range(0, tile.shape[1], lanes(tile)):
            x = four_lines(tile, j, r)
            a, b, c, d = a + x[0], b + x[1], c + x[2], d + x[3]
        add_four_totals(sums, 0, j, (a, b, c, d))


@step
def _add_dots(first: Array, second: Array, sums: Array) -> None:
    for i in range(first.shape[0]):
        running = filled(load4(first, 0, 0), 0)
        for r in range(0, first.shape[1], 4 * lanes(first)):
            running = fma(load4(first, i, r), load4(second, i, r), running)
        sums[i] += total(running)


@step
def _add_by_label(labels: Array, weights: Array, tile: Array, group: Group, sums: Array) -> None:
    for r in range(0, tile.shape[1], lanes(tile)):
        for j in range(0, tile.shape[0], len(group)):
            scatter(tile, j, r, group, load(weights, 0, r), labels, sums)


@step
def _count_by_label(labels: Array, weights: Array, sums: Array) -> None:
    for r in range(0, labels.shape[1], 4):
        for k in range(4):
            sums[k, np.uint32(labels[0, r + k])] += weights[0, r + k]


@step
def _fold_banks(span: Array, n_rows: int, banks: Array) -> None:
    if span[0] + span[1] == n_rows:
        for bank in range(1, banks.shape[0]):
            for k in range(banks.shape[1]):
                banks[0, k] += banks[bank, k]
                banks[bank, k] = 0


def padded_sums(lines: int, columns: int) -> np.ndarray:
    """Zeros with room for the padding that steps write: lines in twos, columns in fours."""
    return np.zeros((lines + lines % 2, columns + -columns % 4))


def products(sweep: Sweep, pull: np.ndarray, tile: np.ndarray) -> np.ndarray:
    """`pull @ tile.T`, over all rows."""
    sums = padded_sums(len(pull), len(tile))
    sweep.add(_add_products, pull, tile, sums)
    return sums[: len(pull), : len(tile)]


def totals(sweep: Sweep, tile: np.ndarray) -> np.ndarray:
    """The sum of each line, over all rows."""
    sums = padded_sums(1, len(tile))
    sweep.add(_add_totals, tile, sums)
    return sums[0, : len(tile)]


def dots(sweep: Sweep, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The sum of each line of `first * second`, over all rows."""
    sums = np.zeros(len(first))
    sweep.add(_add_dots, first, second, sums)
    return sums


def _banked(sweep: Sweep, shape: tuple[int, ...], adding: Any, *arguments: Any) -> np.ndarray:
    """Sums by label, kept in several banks until the end: neighbouring rows often share a label,
    and would otherwise wait in line."""
    banks = aligned(shape, np.dtype(np.float64))
    banks.fill(0)
    sweep.add(adding, *arguments, banks)
    sweep.add(_fold_banks, sweep.span, sweep.n_rows, banks.reshape(len(banks), -1))
    return np.asarray(banks[0])


def tallies(sweep: Sweep, labels: np.ndarray, weights: np.ndarray, n_labels: int) -> np.ndarray:
    """The weight of the rows with each label."""
    return _banked(sweep, (4, n_labels), _count_by_label, labels, weights)


def mean_sums(sweep: Sweep, pull: np.ndarray) -> dict[str, np.ndarray]:
    """`moment` and `mass`, whose ratio is each cluster's mean under `pull`."""
    if sweep.presence is None:
        return {"moment": products(sweep, pull, sweep.values), "mass": totals(sweep, pull)[:, None]}
    present = product(sweep, sweep.values, sweep.presence)
    return {"moment": products(sweep, pull, present), "mass": products(sweep, pull, sweep.presence)}


def sums_by_label(
    sweep: Sweep, labels: np.ndarray, weights: np.ndarray, tile: np.ndarray, n_labels: int
) -> np.ndarray:
    """The weighted sum of the rows with each label."""
    group = group_for(tile)
    width = len(tile) + -len(tile) % len(group)
    shape = 4 if n_labels * width <= _MOST_BANKED else 1, n_labels, width
    return _banked(sweep, shape, _add_by_label, labels, weights, tile, group)[:, : len(tile)]


def label_mean_sums(sweep: Sweep, labels: np.ndarray, n_labels: int) -> dict[str, np.ndarray]:
    """As `mean_sums`, where each row pulls on its label alone."""
    if 4 * n_labels * sweep.dtype.itemsize <= 3 * VECTOR_BYTES:  # then products beat scattering
        return mean_sums(sweep, one_hot(sweep, labels, n_labels, sweep.weights))

    def by_label(tile: np.ndarray) -> np.ndarray:
        return sums_by_label(sweep, labels, sweep.weights, tile, n_labels)

    if sweep.presence is None:
        mass = tallies(sweep, labels, sweep.weights, n_labels)
        return {"moment": by_label(sweep.values), "mass": mass[:, None]}
    present = product(sweep, sweep.values, sweep.presence)
    return {"moment": by_label(present), "mass": by_label(sweep.presence)}
