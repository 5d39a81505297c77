"""Sums over rows. A tile is summed in its own precision, and tiles are added in float64.

Each function returns arrays that are complete once the sweep has run.
"""

import numpy as np

from dfuzzy.kernels.jit import inlined
from dfuzzy.kernels.program import step
from dfuzzy.kernels.rules import product
from dfuzzy.kernels.shuffles import add_four_totals, scatter_four
from dfuzzy.kernels.simd import Array, Vector, filled, fma, lanes, load, load4, total
from dfuzzy.kernels.sweep import Sweep

Four = tuple[Vector, Vector, Vector, Vector]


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


@step
def _add_products(pull: Array, tile: Array, lower: bool, sums: Array) -> None:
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
def _add_by_label(labels: Array, weights: Array, tile: Array, sums: Array) -> None:
    for r in range(0, tile.shape[1], lanes(tile)):
        w = load(weights, 0, r)
        for j in range(0, tile.shape[0], 4):
            a, b, c, d = four_lines(tile, j, r)
            scatter_four(sums, labels, r, j, (a * w, b * w, c * w, d * w))


@step
def _count_by_label(labels: Array, weights: Array, sums: Array) -> None:
    # Neighbouring rows often share a label; with four tallies they need not wait in line.
    for r in range(0, labels.shape[1], 4):
        for k in range(4):
            sums[k, np.uint32(labels[0, r + k])] += weights[0, r + k]


def padded_sums(lines: int, columns: int) -> np.ndarray:
    """Zeros with room for the padding that steps write: lines in twos, columns in fours."""
    return np.zeros((lines + lines % 2, columns + -columns % 4))


def products(sweep: Sweep, pull: np.ndarray, tile: np.ndarray, lower: bool = False) -> np.ndarray:
    """`pull @ tile.T`, over all rows; if `lower`, only its lower triangle is sure to be filled."""
    sums = padded_sums(len(pull), len(tile))
    sweep.add(_add_products, pull, tile, lower, sums)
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


def tallies(sweep: Sweep, labels: np.ndarray, weights: np.ndarray, n_labels: int) -> np.ndarray:
    """The weight of the rows with each label, spread over four lines that the caller adds."""
    sums = np.zeros((4, n_labels))
    sweep.add(_count_by_label, labels, weights, sums)
    return sums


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
    sums = padded_sums(n_labels, len(tile))
    sweep.add(_add_by_label, labels, weights, tile, sums)
    return sums[:n_labels, : len(tile)]
