"""A vector type for numba: one value per row, for as many rows as a register holds.

numba's own vectoriser neither blocks registers nor transposes, and leaves `pow` scalar. With
this type the steps say what each register holds. Vectors take the arithmetic and comparison
operators, `abs`, `min` and `max`; a number beside a vector stands for that number in every lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
VECTOR_BYTES = 64 if "+avx512f" in _FEATURES else 32
CACHE_LINE = 64  # bytes
INT32 = ir.IntType(32)

Vector = Any  # in annotations; the values exist only in compiled code
Array = Any  # likewise, an array as compiled code sees it


class VectorType(types.Type):
    """numba's type for a vector of floats, or for the outcome of comparing two."""

    def __init__(self, dtype: Any, registers: int = 1, is_mask: bool = False) -> None:
        self.dtype, self.registers, self.is_mask = dtype, registers, is_mask
        self.lanes = registers * 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"{'Mask' if is_mask else 'Vector'}({dtype}x{self.lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        lane = ir.IntType(1) if kind.is_mask else manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(lane, kind.lanes))


def shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    """Emit the vector of the given lanes of two vectors, counted through both."""
    picks = list(picks)
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(picks))(picks))


def join(builder: Any, vectors: list[Any]) -> Any:
    """Emit one vector of the lanes of 1, 2, 4 or more."""
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
    return vectors[0]


def call_llvm(builder: Any, name: str, *values: Any) -> Any:
    """Emit a call of one of LLVM's functions on vectors."""
    kind = values[0].type
    signature = ir.FunctionType(kind, [kind] * len(values))
    name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def broadcast(context: Any, builder: Any, value: Any, given: Any, wanted: VectorType) -> Any:
    """Emit `value` as a vector, if it is not one yet."""
    if isinstance(given, VectorType):
        return value
    number = context.cast(builder, value, given, wanted.dtype)
    first = builder.insert_element(context.get_value_type(wanted)(None), number, INT32(0))
    return shuffle(builder, first, first, [0] * wanted.lanes)


def address(context: Any, builder: Any, kind: Any, array: Any, indices: Any) -> Any:
    """Emit the address of an element, with no check of bounds or sign."""
    structure = context.make_array(kind)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, kind, structure, indices)


def read_lanes(builder: Any, pointer: Any, count: int) -> Any:
    """Emit a load of `count` neighbouring elements."""
    kind = ir.VectorType(pointer.type.pointee, count)
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1)


def write_lanes(builder: Any, pointer: Any, vector: Any) -> None:
    """Emit a store of a vector to neighbouring elements."""
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=1)


def lanewise(
    function: Any, emit: Callable[..., Any], arity: int, *, gives_mask: bool = False
) -> Any:
    """Define `function` on vectors and numbers as `emit(builder, *vectors)`, and return it."""

    def common(arguments: Any) -> VectorType | None:
        vectors = [kind for kind in arguments if isinstance(kind, VectorType)]
        if len(arguments) != arity or len({(kind.dtype, kind.lanes) for kind in vectors}) != 1:
            return None
        return VectorType(vectors[0].dtype, vectors[0].registers)

    class Typing(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            kind = common(arguments)
            if kind is None:
                return None
            result = VectorType(kind.dtype, kind.registers, gives_mask)
            return result(*map(types.unliteral, arguments))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = common(signature.args)
        assert kind is not None
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(broadcast(context, builder, *pair, kind) for pair in pairs))

    infer_global(function, types.Function(Typing))
    for first in range(arity):
        pattern = [types.Number] * first + [VectorType] + [types.Any] * (arity - first - 1)
        lower_builtin(function, *pattern)(lower)
    return function


def operation(emit: Callable[..., Any]) -> Any:
    """Turn `emit(builder, *vectors)` into a function of vectors for compiled code."""
    return lanewise(emit, emit, emit.__code__.co_argcount - 1)


def _comparison(symbol: str) -> Callable[..., Any]:
    compare = ir.IRBuilder.fcmp_unordered if symbol == "!=" else ir.IRBuilder.fcmp_ordered
    return lambda builder, left, right: compare(builder, symbol, left, right)


for _name, _method in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        lanewise(getattr(operator, _prefix + _name), getattr(ir.IRBuilder, _method), 2)
for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    lanewise(getattr(operator, _name), _comparison(_symbol), 2, gives_mask=True)
lanewise(operator.neg, ir.IRBuilder.fneg, 1)
lanewise(abs, lambda builder, x: call_llvm(builder, "fabs", x), 1)
# Both give their second argument where either is NaN, as the processor does.
lanewise(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b), 2)
lanewise(max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b), 2)


@operation
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, in one instruction where the processor has it."""
    return call_llvm(builder, "fmuladd", a, b, c)


@operation
def sqrt(builder: Any, x: Any) -> Any:
    """The square root."""
    return call_llvm(builder, "sqrt", x)


@operation
def copysign(builder: Any, size: Any, sign: Any) -> Any:
    """`size` with the sign of `sign`."""
    return call_llvm(builder, "copysign", size, sign)


@operation
def where(builder: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` in the lanes where a comparison holds, `otherwise` in the rest."""
    return builder.select(mask, chosen, otherwise)


@intrinsic
def any_lane(typing_context: Any, mask: Any) -> Any:
    """Whether a comparison holds in some lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.IntType(mask.lanes))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(mask), emit


def add_halves(builder: Any, vector: Any, lanes: int) -> Any:
    """Emit a vector folded down to `lanes` lanes by addition."""
    while (count := vector.type.count) > lanes:
        halves = range(count // 2), range(count // 2, count)
        vector = builder.fadd(*(shuffle(builder, vector, vector, half) for half in halves))
    return vector


@intrinsic
def total(typing_context: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(add_halves(builder, values[0], 1), INT32(0))

    return vector.dtype(vector), emit


@intrinsic
def lanes(typing_context: Any, array: Any) -> Any:
    """How many elements of `array` make a vector."""
    count = VectorType(array.dtype).lanes
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def filled(typing_context: Any, like: Any, number: Any) -> Any:
    """`number` in every lane of a vector like another, or of one register in an array's dtype."""
    kind = like if isinstance(like, VectorType) else VectorType(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return broadcast(context, builder, values[1], number, kind)

    return kind(like, number), emit


def _loader(registers: int) -> Any:
    @intrinsic
    def load(typing_context: Any, array: Any, line: Any, column: Any) -> Any:
        kind = VectorType(array.dtype, registers)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pointer = address(context, builder, array, values[0], values[1:])
            return read_lanes(builder, pointer, kind.lanes)

        return kind(array, types.intp, types.intp), emit

    return load


# The vector that starts at `array[line, column]`. A vector of two or four registers keeps the
# processor busy through long chains of dependent operations.
load, load2, load4 = map(_loader, (1, 2, 4))


@intrinsic
def element(typing_context: Any, array: Any, line: Any, column: Any) -> Any:
    """`array[line, column]`, without numba's care for negative indices."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(address(context, builder, array, values[0], values[1:]))

    return array.dtype(array, types.intp, types.intp), emit


@intrinsic
def store(typing_context: Any, array: Any, line: Any, column: Any, vector: Any) -> Any:
    """Write a vector, starting at `array[line, column]`."""
    assert vector.dtype == array.dtype

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        write_lanes(builder, address(context, builder, array, values[0], values[1:3]), values[3])

    return types.void(array, types.intp, types.intp, vector), emit


@intrinsic
def prefetch(typing_context: Any, location: Any) -> Any:
    """Ask for the memory at an integer address to be cached. Any address is safe."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.inttoptr(values[0], cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, INT32, INT32, INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, INT32(0), INT32(2), INT32(1)])  # read, level 2, data

    return types.void(types.intp), emit
