"""Chains of compiled steps, put together in Python and run tile by tile without the GIL.

numba cannot cache a kernel that takes other kernels as arguments. So each step is compiled and
cached alone. Binding one copies its arguments into a frame, beside the address of its machine
code, and a single small loop calls the frames in order for every tile.
"""

import types
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from dfuzzy.kernels.jit import OPTIONS, compiled

_FRAME_WORDS = 128
_WORD = ir.IntType(64)
_ENTRY = ir.FunctionType(ir.VoidType(), [_WORD.as_pointer()])

pack: Any = None  # `step` gives each copy of `_bind` its own


def _bind(frame: Any, *arguments: Any) -> None:
    pack(frame, arguments)


def step(function: Callable[..., None]) -> Any:
    """Make a function of arrays and numbers into a step for `Program.add`.

    A step returns nothing, allocates nothing and raises nothing.
    """
    body = numba.njit(_nrt=False, no_cpython_wrapper=True, **OPTIONS)(function)

    @intrinsic
    def pack_frame(typing_context: Any, frame: Any, arguments: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
            body.compile(tuple(arguments))
            result = body.overloads[tuple(arguments)]
            context.add_linking_libs([result.library])
            layout = ir.LiteralStructType([_ENTRY.as_pointer(), values[1].type])
            assert context.get_abi_sizeof(layout) <= 8 * _FRAME_WORDS

            entry = ir.Function(builder.module, _ENTRY, f"entry_{result.fndesc.mangled_name}")
            entry.linkage = "internal"
            inner = ir.IRBuilder(entry.append_basic_block())
            stored = inner.load(inner.bitcast(entry.args[0], layout.as_pointer()))
            unpacked = cgutils.unpack_tuple(inner, inner.extract_value(stored, 1))
            context.call_internal_no_propagate(inner, result.fndesc, result.signature, unpacked)
            inner.ret_void()

            words = context.make_array(frame)(context, builder, values[0]).data
            filled = cgutils.make_anonymous_struct(builder, [entry, values[1]])
            builder.store(filled, builder.bitcast(words, layout.as_pointer()))

        return numba.void(frame, arguments), emit

    # A global and not a closure, which would defeat the cache.
    binder = types.FunctionType(_bind.__code__, {"pack": pack_frame, "__name__": __name__})
    return compiled(binder, source=function)


@intrinsic
def _call(typing_context: Any, frame: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        words = context.make_array(frame)(context, builder, values[0]).data
        builder.call(builder.inttoptr(builder.load(words), _ENTRY.as_pointer()), [words])

    return numba.void(frame), emit


@compiled
def _run(frames: Any, n_steps: int, span: Any, n_rows: int, width: int) -> None:
    for start in range(0, n_rows, width):
        span[0] = start
        span[1] = min(width, n_rows - start)
        for index in range(n_steps):
            _call(frames[index])


class Program:
    """Steps to run, in order, on each tile of `width` rows out of `n_rows`."""

    def __init__(self, n_rows: int, width: int) -> None:
        self.n_rows = n_rows
        self.width = width
        self.span = np.zeros(2, np.int64)  # the current tile's first row and number of rows
        self._frames = np.empty((12, _FRAME_WORDS), np.int64)
        self._arguments: list[tuple[Any, ...]] = []  # frames hold bare addresses of these

    def add(self, compiled_step: Any, *arguments: Any) -> None:
        """Append a step. Arrays are bound by reference: a later run sees changes to them."""
        if len(self._arguments) == len(self._frames):
            self._frames = np.concatenate([self._frames, self._frames])
        compiled_step(self._frames[len(self._arguments)], *arguments)
        self._arguments.append(arguments)

    def run(self) -> None:
        """Run every step on every tile."""
        _run(self._frames, len(self._arguments), self.span, self.n_rows, self.width)
