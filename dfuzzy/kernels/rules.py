"""Membership rules: from a tile's costs to each row's share in each cluster."""

import math
from typing import NamedTuple

import numpy as np

from dfuzzy.kernels.powers import Exponent, as_exponent, log2, power
from dfuzzy.kernels.program import step
from dfuzzy.kernels.shuffles import load_as, store_labels
from dfuzzy.kernels.simd import Array, filled, fma, lanes, load, load4, store, total, where
from dfuzzy.kernels.sweep import Sweep


@step
def _nearest(cost: Array, labels: Array, lowest: Array) -> None:
    for r in range(0, cost.shape[1], 4 * lanes(cost)):
        low = load4(cost, 0, r)
        label = filled(low, 0)
        index = cost.dtype.type(0)
        for i in range(1, cost.shape[0]):
            index += cost.dtype.type(1)
            x = load4(cost, i, r)
            label = max(where(x < low, index, 0), label)  # cheaper than choosing between them
            low = min(low, x)
        store_labels(labels, r, label)
        store(lowest, 0, r, low)


@step
def _second_lowest(cost: Array, out: Array) -> None:
    for r in range(0, cost.shape[1], lanes(cost)):
        low = second = filled(cost, math.inf)
        for i in range(cost.shape[0]):
            second = min(second, max(low, load(cost, i, r)))
            low = min(low, load(cost, i, r))
        store(out, 0, r, second)


@step
def _raise(base: Array, exponent: Exponent, out: Array) -> None:
    for i in range(base.shape[0]):
        for r in range(0, base.shape[1], 4 * lanes(base)):
            store(out, i, r, power(load4(base, i, r), exponent))


@step
def _mark_positive(values: Array, out: Array) -> None:
    for j in range(values.shape[0]):
        for r in range(0, values.shape[1], lanes(values)):
            store(out, j, r, where(load(values, j, r) > 0, 1, 0))


@step
def _mark_within(values: Array, limit: float, marks: Array, out: Array) -> None:
    for r in range(0, values.shape[1], lanes(values)):
        store(out, 0, r, where(load(values, 0, r) <= limit, load(marks, 0, r), 0))


@step
def _append_line(lines: Array, value: float, out: Array) -> None:
    for r in range(0, lines.shape[1], 4 * lanes(lines)):
        for i in range(lines.shape[0]):
            store(out, i, r, load4(lines, i, r))
        store(out, lines.shape[0], r, filled(load4(lines, 0, r), value))


@step
def _add_lines(lines: Array, out: Array) -> None:
    for r in range(0, lines.shape[1], 4 * lanes(lines)):
        whole = load4(lines, 0, r)
        for i in range(1, lines.shape[0]):
            whole += load4(lines, i, r)
        store(out, 0, r, whole)


@step
def _entropy(shares: Array, unit: float, out: Array) -> None:
    for r in range(0, shares.shape[1], lanes(shares)):
        bits = filled(shares, 0)
        for i in range(shares.shape[0]):
            bits -= load(shares, i, r) * log2(load(shares, i, r))
        store(out, 0, r, min(max(bits * unit, 0), 1))


@step
def _one_hot(labels: Array, weights: Array, out: Array) -> None:
    for r in range(0, out.shape[1], lanes(out)):
        label = load_as(out, labels, 0, r)
        weight = filled(out, 1) if weights is None else load(weights, 0, r)
        for i in range(out.shape[0]):
            store(out, i, r, where(label == 0, weight, 0))
            label -= 1


@step
def _ratios(
    cost: Array, exponent: Exponent, raised: bool | None, out: Array, lowest: Array, norm: Array
) -> None:
    """Write r = (lowest / cost)**exponent, or r**m if `raised`, and 1 / sum(r) to `norm`.

    In this form nothing overflows, and a row that lies on several centres shares equally.
    """
    for r in range(0, cost.shape[1], 4 * lanes(cost)):
        low = load4(cost, 0, r)
        for i in range(1, cost.shape[0]):
            low = min(low, load4(cost, i, r))
        store(lowest, 0, r, low)
        shares = filled(low, 0)
        for i in range(cost.shape[0]):
            ratio = min(low / load4(cost, i, r), 1)  # 0 / 0 is NaN, which `min` turns into 1
            share = power(ratio, exponent)
            shares += share
            store(out, i, r, share if raised is None else share * ratio)
        store(norm, 0, r, 1 / shares)


@step
def _raise_norm(
    lowest: Array, weights: Array, m_less_one: Exponent, norm: Array, objective: Array
) -> None:
    """Turn `norm` into weights * norm**m, and add up the rows' reduced costs."""
    costs = filled(load4(norm, 0, 0), 0)
    for r in range(0, norm.shape[1], 4 * lanes(norm)):
        factor = power(load4(norm, 0, r), m_less_one) * load4(weights, 0, r)
        costs = fma(factor, load4(lowest, 0, r), costs)
        store(norm, 0, r, factor * load4(norm, 0, r))
    objective[0] += total(costs)


@step
def multiply(first: Array, second: Array, out: Array) -> None:
    """`out = first * second`, where `second` may be one line that serves all."""
    for i in range(first.shape[0]):
        line = min(i, second.shape[0] - 1)
        for r in range(0, first.shape[1], 4 * lanes(first)):
            store(out, i, r, load4(first, i, r) * load4(second, line, r))


def product(sweep: Sweep, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`first * second` in a new buffer; `second` may be one line that serves all."""
    out = sweep.buffer(len(first))
    sweep.add(multiply, first, second, out)
    return out


def times(sweep: Sweep, lines: np.ndarray, factors: np.ndarray | float) -> np.ndarray:
    """Each line times a number, or times its own, in a new buffer."""
    constants = sweep.buffer(np.size(factors))
    constants[:] = np.reshape(factors, (-1, 1))
    return product(sweep, lines, constants)


def raised(sweep: Sweep, base: np.ndarray, exponent: float) -> np.ndarray:
    """`base**exponent` in a new buffer."""
    out = sweep.buffer(len(base))
    sweep.add(_raise, base, as_exponent(exponent), out)
    return out


def positive(sweep: Sweep, values: np.ndarray) -> np.ndarray:
    """1 where a value is positive and 0 elsewhere, in a new buffer."""
    out = sweep.buffer(len(values))
    sweep.add(_mark_positive, values, out)
    return out


def within(sweep: Sweep, values: np.ndarray, limit: float, marks: np.ndarray) -> np.ndarray:
    """`marks` where a value is at most `limit` and 0 elsewhere, in a new buffer."""
    out = sweep.buffer()
    sweep.add(_mark_within, values, float(limit), marks, out)
    return out


def with_line(sweep: Sweep, lines: np.ndarray, value: float) -> np.ndarray:
    """The lines and one more, of a constant, in a new buffer."""
    out = sweep.buffer(len(lines) + 1)
    sweep.add(_append_line, lines, min(float(value), float(np.finfo(sweep.dtype).max)), out)
    return out


def line_sum(sweep: Sweep, lines: np.ndarray) -> np.ndarray:
    """The sum of the lines, in a new buffer."""
    out = sweep.buffer()
    sweep.add(_add_lines, lines, out)
    return out


def uncertainty(sweep: Sweep, shares: np.ndarray) -> np.ndarray:
    """The entropy of each row's shares, relative to its maximum: 0 if crisp and 1 if uniform."""
    out = sweep.buffer()
    sweep.add(_entropy, shares, 1 / math.log2(max(len(shares), 2)), out)
    return out


def second_lowest(sweep: Sweep, cost: np.ndarray) -> np.ndarray:
    """Each row's cost in its second cheapest cluster."""
    out = sweep.buffer()
    sweep.add(_second_lowest, cost, out)
    return out


class Nearest(NamedTuple):
    """Each row's cheapest cluster (the first, on a tie) and its cost there."""

    labels: np.ndarray
    cost: np.ndarray


def nearest(sweep: Sweep, cost: np.ndarray) -> Nearest:
    """The crisp rule."""
    result = Nearest(np.empty((1, sweep.width), np.int32), sweep.buffer())
    sweep.add(_nearest, cost, *result)
    return result


def one_hot(
    sweep: Sweep, labels: np.ndarray, n_labels: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """A line for each label, with 1 or the weight for its rows, and 0 for the others."""
    out = sweep.buffer(n_labels)
    sweep.add(_one_hot, labels, weights, out)
    return out


def memberships(sweep: Sweep, cost: np.ndarray, m: float) -> np.ndarray:
    """The fuzzy rule's memberships u."""
    out, norm = sweep.buffer(len(cost)), sweep.buffer()
    sweep.add(_ratios, cost, as_exponent(1 / (m - 1)), None, out, sweep.buffer(), norm)
    sweep.add(multiply, out, norm, out)
    return out


def fuzzy_pull(
    sweep: Sweep, cost: np.ndarray, m: float, weights: np.ndarray, *, keep_cost: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """`weights * u**m`, in place of `cost` unless `keep_cost`, and the objective's running sum."""
    pull = sweep.buffer(len(cost)) if keep_cost else cost
    lowest, norm, objective = sweep.buffer(), sweep.buffer(), np.zeros(1)
    sweep.add(_ratios, cost, as_exponent(1 / (m - 1)), True, pull, lowest, norm)
    sweep.add(_raise_norm, lowest, weights, as_exponent(m - 1), norm, objective)
    sweep.add(multiply, pull, norm, pull)
    return pull, objective
