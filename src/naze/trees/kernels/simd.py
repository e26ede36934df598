"""Fixed-width vectors for Numba kernels, so that a block of rows stays in registers.

They are LLVM's portable vectors: each machine splits them into the widest registers that it has.
They support ``+ - * / & | ^ << >>`` with each other and with scalars. A set of lanes is an integer, one bit a lane.
"""

import operator
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic as _intrinsic
from numba.extending import models, overload, register_model

from naze.runtime.arrays import Array

_FAST = ("contract", "reassoc", "nsz")
_WORD = ir.IntType(64)
WIDTH = 32 if "+avx512f" in (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES) else 16
"""The float64 lanes that a step with several vectors in flight can keep in this machine's registers."""


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.width))


register_model(Vector)(_VectorModel)


def intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    """``typer`` takes the argument types, and gives a signature and the code that emits LLVM for it."""
    return _intrinsic(prefer_literal=True)(typer)  # type: ignore[no-any-return]


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> Any:
    """A pointer to a vector at ``array[index]``, the first two arguments."""
    kind, index_kinds = signature.args[:2]
    index = cgutils.unpack_tuple(builder, args[1])
    index = [context.cast(builder, i, of, types.intp) for i, of in zip(index, index_kinds, strict=True)]
    pointer = cgutils.get_item_pointer(
        context, builder, kind, context.make_array(kind)(context, builder, args[0]), index
    )
    return builder.bitcast(pointer, context.get_value_type(vector).as_pointer())


def _spread(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    """``value`` as a vector: itself, or a scalar in every lane."""
    if isinstance(kind, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, vector.dtype), ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(ir.IntType(32), vector.width), None))


def _vector_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


def _operands(context: Any, builder: Any, kinds: Any, args: Any) -> list[Any]:
    return [_spread(context, builder, arg, kind, _vector_among(*kinds)) for arg, kind in zip(args, kinds, strict=True)]


@intrinsic
def load(_: Any, array: Any, index: Any, width: Any) -> Any:
    """``width`` items along the last axis, from ``array[index]`` on. Nothing checks the bounds."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, vector), align=array.dtype.bitwidth // 8)

    return vector(array, index, width), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args, vector), align=array.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return types.none(array, index, vector), emit


@intrinsic
def add_to(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """``array[index] += vector``, in float64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args, vector)
        builder.store(builder.fadd(builder.load(address, align=8), args[2], flags=_FAST), address, align=8)
        return context.get_dummy_value()

    return types.none(array, index, vector), emit


@intrinsic
def splat(_: Any, scalar: Any, width: Any) -> Any:
    if not isinstance(width, types.IntegerLiteral):
        return None
    vector = Vector(types.unliteral(scalar), width.literal_value)
    return vector(scalar, width), lambda context, builder, _, args: _spread(context, builder, args[0], scalar, vector)


@intrinsic
def where(_: Any, lanes: Any, chosen: Any, other: Any) -> Any:
    """``chosen`` in the given lanes and ``other`` elsewhere. One of the two may be a scalar."""
    vector = _vector_among(chosen, other)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.trunc(context.cast(builder, args[0], lanes, types.int64), ir.IntType(vector.width))
        mask = builder.bitcast(bits, ir.VectorType(ir.IntType(1), vector.width))
        return builder.select(mask, *_operands(context, builder, signature.args[1:], args[1:]))

    return vector(lanes, chosen, other), emit


@intrinsic
def across(_: Any, vectors: Any, lane: Any) -> Any:
    """One lane of each of a tuple of vectors, as a vector."""
    vector = Vector(vectors.dtype.dtype, len(vectors))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = ir.Constant(context.get_value_type(vector), ir.Undefined)
        for i, each in enumerate(cgutils.unpack_tuple(builder, args[0])):
            result = builder.insert_element(result, builder.extract_element(each, args[1]), _WORD(i))
        return result

    return vector(vectors, lane), emit


def _comparison(compare: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    def typer(_: Any, vector: Any, other: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            mask = compare(builder, *_operands(context, builder, signature.args, args))
            return builder.zext(builder.bitcast(mask, ir.IntType(vector.width)), _WORD)

        return types.int64(vector, other), emit

    return intrinsic(typer)


lanes_at_most = _comparison(lambda builder, a, b: builder.fcmp_ordered("<=", a, b))
lanes_at_most_or_nan = _comparison(lambda builder, a, b: builder.fcmp_unordered("<=", a, b))
lanes_up_to = _comparison(lambda builder, a, b: builder.icmp_signed("<=", a, b))  # of integers
lanes_equal = _comparison(lambda builder, a, b: builder.icmp_unsigned("==", a, b))


def _define_operator(function: Any, instruction: str) -> None:
    """Arithmetic on floats takes the ``instruction`` with an f before it."""

    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            is_float = isinstance(signature.return_type.dtype, types.Float)
            name, flags = ("f" + instruction, _FAST) if is_float else (instruction, ())
            return getattr(builder, name)(*_operands(context, builder, signature.args, args), flags=flags)

        return _vector_among(a, b)(a, b), emit

    def implementation(a, b):  # type: ignore[no-untyped-def]  # Numba wants the same signature as the lambda's
        return (lambda a, b: apply(a, b)) if _vector_among(a, b) else None

    overload(function, jit_options={"forceinline": True})(implementation)


for _name in ("add", "sub", "mul", "and_", "or_", "xor"):
    _define_operator(getattr(operator, _name), _name)
_define_operator(operator.truediv, "div")
_define_operator(operator.lshift, "shl")
_define_operator(operator.rshift, "lshr")


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that is not zero."""
    return types.int64(types.int64), lambda context, builder, _, args: builder.cttz(args[0], ir.IntType(1)(1))


def aligned(shape: tuple[int, ...], dtype: Any = np.float64) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + 64, np.uint8)
    start = -buffer.ctypes.data % 64
    return np.ndarray(shape, dtype, buffer, start)
