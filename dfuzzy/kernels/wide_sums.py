"""`pull @ tile.T` for many features, where lanes that run across them need no adding up."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from dfuzzy.kernels import sums
from dfuzzy.kernels.program import step
from dfuzzy.kernels.rowwise import by_rows
from dfuzzy.kernels.simd import (
    Array,
    address,
    element,
    filled,
    fma,
    lanes,
    load2,
    read_lanes,
    write_lanes,
)
from dfuzzy.kernels.sweep import Sweep, aligned

_LEAST_FEATURES, _LEAST_CLUSTERS = 96, 64  # which repay turning the tile


@intrinsic
def _add_to(typing_context: Any, doubles: Any, line: Any, column: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = address(context, builder, doubles, values[0], values[1:3])
        wide = builder.fpext(values[3], ir.VectorType(ir.DoubleType(), vector.lanes))
        write_lanes(
            builder, pointer, builder.fadd(read_lanes(builder, pointer, vector.lanes), wide)
        )

    return types.void(doubles, types.intp, types.intp, vector), emit


@step
def _add_products(pull: Array, rows: Array, moment: Array) -> None:
    last = pull.shape[0] - 1
    for i in range(0, last + 1, 5):  # ten sums and their operands fill the registers
        i1, i2, i3, i4 = min(i + 1, last), min(i + 2, last), min(i + 3, last), min(i + 4, last)
        for j in range(0, rows.shape[1], 2 * lanes(rows)):
            a = b = c = d = e = filled(load2(rows, 0, j), 0)
            for r in range(rows.shape[0]):
                x = load2(rows, r, j)
                a = fma(x, element(pull, i, r), a)
                b = fma(x, element(pull, i1, r), b)
                c = fma(x, element(pull, i2, r), c)
                d = fma(x, element(pull, i3, r), d)
                e = fma(x, element(pull, i4, r), e)
            _add_to(moment, i, j, a)
            _add_to(moment, i + 1, j, b)
            _add_to(moment, i + 2, j, c)
            _add_to(moment, i + 3, j, d)
            _add_to(moment, i + 4, j, e)


def mean_sums(sweep: Sweep, pull: np.ndarray) -> dict[str, np.ndarray]:
    """As `sums.mean_sums`, in whichever way is quicker for the shape."""
    count, n_features = len(pull), len(sweep.values)
    if sweep.presence is not None or n_features < _LEAST_FEATURES or count < _LEAST_CLUSTERS:
        return sums.mean_sums(sweep, pull)
    rows = by_rows(sweep, sweep.values, 2)
    moment = aligned((count + -count % 5, rows.shape[1]), np.dtype(np.float64))
    moment.fill(0)
    sweep.add(_add_products, pull, rows, moment)
    return {"moment": moment[:count, :n_features], "mass": sums.totals(sweep, pull)[:, None]}
