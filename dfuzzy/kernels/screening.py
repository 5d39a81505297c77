"""The nearest of many centres in many features: screened in bytes, and decided exactly.

Rows and centres are rounded to bytes, each on its own scale. The products of those, and the
lengths of what rounding lost, bound every distance from below (Cauchy and Schwarz). Only centres
whose bound does not exceed the best distance so far are measured, from differences.
"""

import math

import numpy as np

from dfuzzy.kernels.bytewise import add_pair, add_widened, rounded, store_pairs
from dfuzzy.kernels.jit import compiled, inlined
from dfuzzy.kernels.program import step
from dfuzzy.kernels.ranking import (
    clear,
    empty_ranking,
    first_bit,
    lane_bits,
    last_cost,
    least,
    offer,
    squared_gap,
    without_first,
)
from dfuzzy.kernels.rowwise import by_rows
from dfuzzy.kernels.rules import Nearest
from dfuzzy.kernels.shuffles import load_as
from dfuzzy.kernels.simd import (
    VECTOR_BYTES,
    Array,
    element,
    filled,
    fma,
    lanes,
    load,
    load2,
    load4,
    store,
    total,
)
from dfuzzy.kernels.sweep import Sweep, aligned

_RUN = 64  # features that are summed in 16 bits; with more, the bytes would have to be coarser
_PAIRS = _RUN // 2
# The largest byte and the longest run. Rounding adds at most 4 to a run's length, so that
# 2 * 255 * 63 and (228 + 4) * (136 + 4) are both below 2**15.
_ROW_LIMITS, _CENTER_LIMITS = (127, 228), (63, 136)
_ZERO = 128  # a row's bytes are unsigned
_PANEL = VECTOR_BYTES  # centres in two registers
_BATCH = 512  # centres whose products with a tile stay in the cache
_SLACK = 1e-3  # of the squared lengths, for the rounding of floats
_SCALE, _SQUARE, _LENGTH, _LOST = range(4)  # what is known of each rounded row or centre


@inlined
def _round(
    rows: Array, r: int, origin: Array, limits: tuple[int, int], pairs: Array, at: int, facts: Array
) -> None:
    """Write `rows[r] - origin` as bytes to `pairs[at]`, and its facts to `facts[:, at]`."""
    width, size, number = origin.shape[1], lanes(rows), rows.dtype.type
    largest, longest, square = filled(rows, 0), number(0), number(0)
    for start in range(0, width, _RUN):
        run = filled(rows, 0)
        for j in range(start, min(start + _RUN, width), size):
            x = load(rows, r, j) - load(origin, 0, j)
            largest, run = max(abs(x), largest), fma(x, x, run)
        longest, square = max(longest, total(run)), square + total(run)
    scale = number(max(-least(-largest) / limits[0], math.sqrt(longest) / limits[1]))
    # Where squares underflow or overflow, the bytes are zero and all is lost.
    info = np.finfo(rows.dtype)
    faintest = info.tiny / info.eps
    is_usable = faintest < square < info.max
    scale, factor = (scale, number(1 / scale)) if is_usable else (number(0), number(0))
    lost = filled(rows, 0)
    for j in range(0, width, size):
        x = load(rows, r, j) - load(origin, 0, j)
        whole = rounded(x * factor)
        store_pairs(pairs, at, j // 2, whole + _ZERO)
        rest = fma(whole, -scale, x)
        lost = fma(rest, rest, lost)
    facts[_SCALE, at], facts[_SQUARE, at] = scale, square * (1 - _SLACK) - faintest
    facts[_LENGTH, at], facts[_LOST, at] = math.sqrt(square), math.sqrt(total(lost))


@compiled
def _pack(centers: Array, origin: Array, panels: Array, facts: Array) -> None:
    """Each run of a panel is a line that undoes the rows' `_ZERO`, then a line for each pair."""
    n_pairs, n_lines = origin.shape[1] // 2, panels.shape[0] * _PANEL // facts.shape[1]
    pairs = np.empty((_PANEL, n_pairs), np.int32)
    for i in range(len(centers)):
        panel, lane = divmod(i, _PANEL)
        _round(centers, i, origin, _CENTER_LIMITS, pairs, lane, facts[:, panel * _PANEL :])
        for start in range(0, n_pairs, _PAIRS):
            line, whole = panel * n_lines + start // _PAIRS * (_PAIRS + 1), 0
            for k in range(min(_PAIRS, n_pairs - start)):
                pair = element(pairs, lane, start + k)
                whole += (pair & 255) + (pair >> 8 & 255) - 2 * _ZERO
                panels[line + 1 + k, lane] = pair ^ 0x8080
            panels[line, lane] = -_ZERO * whole


@step
def _round_rows(rows: Array, origin: Array, pairs: Array, facts: Array) -> None:
    for r in range(rows.shape[0]):
        _round(rows, r, origin, _ROW_LIMITS, pairs, r, facts)


@inlined
def _multiply(pairs: Array, panels: Array, first: int, count: int, products: Array) -> None:
    """Add the products of all rows with `count` centres from `first` on."""
    n_pairs = pairs.shape[1]
    n_lines = n_pairs + -(-n_pairs // _PAIRS)
    for i in range(0, count, _PANEL):
        for r in range(0, pairs.shape[0], 4):
            line = (first + i) // _PANEL * n_lines
            for start in range(0, n_pairs, _PAIRS):
                a = b = c = d = load2(panels, line, 0)
                for two in range(start // 2, min(start + _PAIRS, n_pairs) // 2):
                    for k in (2 * two, 2 * two + 1):
                        line += 1
                        signed = load2(panels, line, 0)
                        a = add_pair(a, signed, pairs, r, k)
                        b = add_pair(b, signed, pairs, r + 1, k)
                        c = add_pair(c, signed, pairs, r + 2, k)
                        d = add_pair(d, signed, pairs, r + 3, k)
                line += 1
                add_widened(products, r, i, a)
                add_widened(products, r + 1, i, b)
                add_widened(products, r + 2, i, c)
                add_widened(products, r + 3, i, d)


@inlined
def _bound(
    products: Array, r: int, own: Array, facts: Array, first: int, doubt: int, bounds: Array
) -> float:
    """Turn a row's products into squared distances, less `doubt` times their greatest error."""
    number, low = bounds.dtype.type, filled(bounds, math.inf)
    scale, lost = number(-2 * own[_SCALE, r]), number(-2 * doubt * own[_LOST, r])
    length = number(-2 * doubt * (own[_LENGTH, r] + own[_LOST, r]))
    for i in range(0, min(bounds.shape[1], facts.shape[1] - first), lanes(bounds)):
        x = load(facts, _SQUARE, first + i) + element(own, _SQUARE, r)
        x = fma(load(facts, _LENGTH, first + i), lost, x)
        x = fma(load(facts, _LOST, first + i), length, x)
        x = fma(load(facts, _SCALE, first + i) * scale, load_as(bounds, products, r, i), x)
        x = max(x, -math.inf)  # which NaN becomes, so that the centre is measured
        store(bounds, 0, i, x)
        low = min(x, low)
    for i in range(products.shape[1]):
        products[r, i] = 0
    return least(low)  # type: ignore[no-any-return]


@step
def _screen(
    rows: Array,
    pairs: Array,
    own: Array,
    centers: Array,
    panels: Array,
    facts: Array,
    products: Array,
    bounds: Array,
    is_exact: bool,
    labels: Array,
    costs: Array,
) -> None:
    clear(labels, costs)
    for first in range(0, len(centers), _BATCH):
        count = min(_BATCH, len(centers) - first)
        _multiply(pairs, panels, first, count, products)
        for r in range(rows.shape[0]):
            low = _bound(products, r, own, facts, first, is_exact, bounds)
            # The lowest bound goes first, since its distance will rule out most of the others.
            for turn in range(1 - is_exact, 2):
                for at in range(0, count if low <= last_cost(costs, r) else 0, 4 * lanes(bounds)):
                    limit = last_cost(costs, r) if turn else low
                    bits = lane_bits(load4(bounds, 0, at) <= limit)
                    while bits:
                        i, bits = at + first_bit(bits), without_first(bits)
                        cost = element(bounds, 0, i)
                        if i < count and cost <= last_cost(costs, r):
                            if is_exact:
                                cost = squared_gap(rows, r, centers, first + i)
                                bounds[0, i] = math.nan
                            offer(labels, costs, r, first + i, cost)


def ranked(sweep: Sweep, centers: np.ndarray, places: int, exactly: bool = False) -> Nearest:
    """Each row's nearest centre exactly; or several, by their bytes alone unless `exactly`."""
    rows, dtype = by_rows(sweep, sweep.values), sweep.dtype
    (count, n_features), width = centers.shape, rows.shape[1]
    padded = aligned((count, width), dtype)
    padded[:, :n_features], padded[:, n_features:] = centers, 0
    # Errors go with the lengths, so these are taken from the middle of the centres.
    some = np.sort(padded[:: -(-count // 64)], axis=0)
    origin = some[len(some) // 4 : len(some) - len(some) // 4].mean(axis=0, keepdims=True)
    n_panels = -(-count // _PANEL)
    panels = aligned((n_panels * (width // 2 + -(-width // _RUN)), _PANEL), np.dtype(np.int16))
    facts = aligned((4, n_panels * _PANEL), dtype)
    products = aligned((sweep.width, min(_BATCH, facts.shape[1])), np.dtype(np.int32))
    panels[:] = facts[:] = products[:] = 0
    facts[_SQUARE] = np.inf
    _pack(padded, origin, panels, facts)
    pairs, own = np.empty((sweep.width, width // 2), np.int32), sweep.buffer(4)
    bounds, found = aligned((1, products.shape[1]), dtype), empty_ranking(sweep, places)
    is_exact = exactly or places == 1
    sweep.add(_round_rows, rows, origin, pairs, own)
    sweep.add(_screen, rows, pairs, own, padded, panels, facts, products, bounds, is_exact, *found)
    return found
