import tracemalloc

import numpy as np
import pytest

from dfuzzy.kernels import vectors
from dfuzzy.kernels.program import Program
from dfuzzy.kernels.sweep import Block, Preparation, Sweep


def test_every_half_is_widened_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(-1, 64)
    program = Program(len(halves), len(halves))
    singles, _ = vectors.widened_tiles(program, halves)
    program.run()
    np.testing.assert_array_equal(singles, halves.astype(np.float32))


@pytest.mark.parametrize("width", [1, 3, 37])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("part", [np.s_[:], np.s_[5:-1], np.s_[::2], np.s_[:, ::-1], np.s_[:1]])
def test_halves_are_read_in_any_layout(width, order, part):
    rows = np.random.default_rng(0).normal(size=(1003, width)).astype(np.float16, order)[part]
    sweep = Sweep(Block(rows), Preparation.as_is(np.dtype(np.float32), width))
    values = sweep.collect(sweep.values)
    sweep.run()
    np.testing.assert_array_equal(values.T, rows)


def test_a_block_of_halves_is_not_copied():
    rows, how = np.ones((20_000, 64), np.float16), Preparation.as_is(np.dtype(np.float32), 64)
    Sweep(Block(rows), how).run()  # which loads the steps
    tracemalloc.start()
    Sweep(Block(rows), how).run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 4
