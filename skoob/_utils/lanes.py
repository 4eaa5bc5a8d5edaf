"""Short vectors for kernels, which the processor handles in one instruction.

Numba does not vectorise a loop of a few steps, so this gives it a type for them. It has
NumPy's operators, and in plain Python it is an array. LLVM picks the instructions.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing.templates import Signature
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from .types import Numbers

COUNT, WIDE_COUNT = 4, 8  # As many 64-bit and 32-bit numbers as fill AVX2's registers.


def zeros(size: int, dtype: DTypeLike = np.float64) -> np.ndarray:
    """Return an array whose vectors straddle no cache line."""
    n_bytes = size * np.dtype(dtype).itemsize
    memory = np.zeros(n_bytes + 64, dtype=np.uint8)
    return memory[-memory.ctypes.data % 64 :][:n_bytes].view(dtype)


def load(values: np.ndarray, start: int) -> np.ndarray:
    """Return `COUNT` elements of a contiguous array."""
    return values[int(start) + np.arange(COUNT)]


def load_wide(values: np.ndarray, start: int) -> np.ndarray:
    return values[int(start) + np.arange(WIDE_COUNT)]


def store(values: np.ndarray, start: int, lanes: np.ndarray) -> None:
    values[int(start) + np.arange(len(lanes))] = lanes


def take(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return values[positions]


def full(value: float) -> np.ndarray:
    return np.full(COUNT, float(value))


def where(condition: np.ndarray, if_true: np.ndarray, if_false: Numbers) -> np.ndarray:
    return np.where(condition, if_true, if_false)


class _Lanes(types.Type):
    """Of floats, booleans or unsigned integers."""

    def __init__(self, dtype: types.Type, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def _join(builder: ir.IRBuilder, elements: list[ir.Value]) -> ir.Value:
    vector = ir.VectorType(elements[0].type, len(elements))(ir.Undefined)
    for lane, element in enumerate(elements):
        vector = builder.insert_element(vector, element, cgutils.int32_t(lane))
    return vector


def _spread(
    context: BaseContext,
    builder: ir.IRBuilder,
    value: ir.Value,
    kind: types.Type,
    like: _Lanes,
) -> ir.Value:
    """Return lanes as they are, and a number in every lane."""
    if isinstance(kind, _Lanes):
        return value
    return _join(builder, [context.cast(builder, value, kind, like.dtype)] * like.count)


def _address(
    context: BaseContext,
    builder: ir.IRBuilder,
    kind: types.Type,
    array: ir.Value,
    position: ir.Value,
) -> ir.Value:
    return builder.gep(
        context.make_array(kind)(context, builder, array).data, [position]
    )


def _load(
    context: BaseContext,
    builder: ir.IRBuilder,
    signature: Signature,
    arguments: Sequence[ir.Value],
) -> ir.Value:
    start = _address(context, builder, signature.args[0], *arguments[:2])
    vector = context.get_value_type(signature.return_type)
    return builder.load(builder.bitcast(start, vector.as_pointer()), align=1)


def _store(
    context: BaseContext,
    builder: ir.IRBuilder,
    signature: Signature,
    arguments: Sequence[ir.Value],
) -> ir.Value:
    start, lanes = (
        _address(context, builder, signature.args[0], *arguments[:2]),
        arguments[2],
    )
    builder.store(lanes, builder.bitcast(start, lanes.type.as_pointer()), align=1)
    return context.get_dummy_value()


def _take(
    context: BaseContext,
    builder: ir.IRBuilder,
    signature: Signature,
    arguments: Sequence[ir.Value],
) -> ir.Value:
    (values, positions), elements = arguments, []
    for lane in map(cgutils.int32_t, range(positions.type.count)):
        at = builder.zext(builder.extract_element(positions, lane), cgutils.intp_t)
        elements.append(
            builder.load(_address(context, builder, signature.args[0], values, at))
        )
    return _join(builder, elements)


def _full(
    context: BaseContext,
    builder: ir.IRBuilder,
    signature: Signature,
    arguments: Sequence[ir.Value],
) -> ir.Value:
    return _spread(
        context, builder, arguments[0], signature.args[0], signature.return_type
    )


def _where(
    context: BaseContext,
    builder: ir.IRBuilder,
    signature: Signature,
    arguments: Sequence[ir.Value],
) -> ir.Value:
    other = _spread(
        context, builder, arguments[2], signature.args[2], signature.args[1]
    )
    return builder.select(arguments[0], arguments[1], other)


def _define(function: Any, result: Callable[..., Any], emit: Any, *kinds: Any) -> None:
    type_callable(function)(lambda context: result)
    lower_builtin(function, *kinds)(emit)


def _define_operator(function: Any, instruction: str) -> None:
    """Define it for lanes on the left, and lanes of their type or a number."""
    compares = not instruction[0].isalpha()

    def result(left: Any, right: Any) -> Any:
        if isinstance(left, _Lanes):
            return _Lanes(types.boolean, left.count) if compares else left

    def emit(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        kind = signature.args[0]
        right = _spread(context, builder, arguments[1], signature.args[1], kind)
        if not compares:
            return getattr(builder, instruction)(arguments[0], right)
        floats = kind.dtype == types.float64
        compare = builder.fcmp_ordered if floats else builder.icmp_unsigned
        return compare(instruction, arguments[0], right)

    _define(function, result, emit, _Lanes, types.Any)


def define_lanes() -> None:
    """Teach Numba the functions above, arithmetic on floats and logic on the rest."""
    array, any_ = types.Array, types.Any
    _define(load, lambda values, start: _Lanes(values.dtype, COUNT), _load, array, any_)
    _define(
        load_wide,
        lambda values, start: _Lanes(values.dtype, WIDE_COUNT),
        _load,
        array,
        any_,
    )
    _define(store, lambda values, start, lanes: types.none, _store, array, any_, _Lanes)
    _define(
        take, lambda values, at: _Lanes(values.dtype, at.count), _take, array, _Lanes
    )
    _define(full, lambda value: _Lanes(types.float64, COUNT), _full, any_)
    _define(where, lambda test, first, second: first, _where, _Lanes, _Lanes, any_)
    for name, instruction in _OPERATORS:
        _define_operator(getattr(operator, name), instruction)


_OPERATORS = (
    ("add", "fadd"),
    ("sub", "fsub"),
    ("mul", "fmul"),
    ("truediv", "fdiv"),
    ("and_", "and_"),
    ("xor", "xor"),
    ("eq", "=="),
    ("ge", ">="),
    ("gt", ">"),
)
