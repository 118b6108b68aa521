"""Short vectors for Numba, which has no type for them and does not vectorise short loops well.

A vector holds `BYTES` of floats. Operators work lane by lane, and a number beside a vector takes
its precision. LLVM maps vectors to whatever registers the processor has. Nothing checks bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir  # type: ignore[import-untyped]
from numba import config, extending, types
from numba.extending import models, overload, register_model

_FOR_THIS_PROCESSOR = config.CPU_FEATURES is None  # type: ignore[attr-defined]
BYTES = 64 if _FOR_THIS_PROCESSOR and binding.get_host_cpu_features().get("avx512f") else 32
"""It follows from the features by which Numba tells cached kernels apart, so none is misread."""
LEAST_EXPONENT = -60
"""`exp` goes no lower, since products of smaller numbers are subnormal, and those are slow."""

intrinsic: Callable[[Any], Any] = extending.intrinsic
"""Numba's own annotation does not leave out the first argument, which callers never pass."""


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.lanes = dtype, 8 * BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        kind = ir.VectorType(element, vector.lanes)
        super().__init__(manager, vector, kind)  # type: ignore[no-untyped-call]


def _shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


def _as_vector(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if given == vector:
        return value
    empty = context.get_value_type(vector)(ir.Undefined)
    number = context.cast(builder, value, given, vector.dtype)
    first = builder.insert_element(empty, number, ir.IntType(32)(0))
    return _shuffle(builder, first, empty, [0] * vector.lanes)


def _address(context: Any, builder: Any, given: Any, array: Any, at: Any, kind: Any) -> Any:
    """`at` counts the numbers of a contiguous array, whatever its shape."""
    data = context.make_array(given)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), kind.as_pointer())


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, array, values[0], values[1], kind), align=4)

    return Vector(array.dtype)(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, array, values[0], values[1], values[2].type)
        builder.store(values[2], address, align=4)

    return types.void(array, types.intp, Vector(array.dtype)), emit


@intrinsic
def store_sums(_: Any, array: Any, at: Any, four: Any) -> Any:
    """The sums of four vectors' lanes, side by side."""
    lanes = four.dtype.lanes

    def fold(builder: Any, a: Any, b: Any, apart: int) -> Any:
        """Adds lanes that are `apart`. Sums of `a` and of `b` take turns in the result."""
        kept = [lanes + lane if lane & apart else lane for lane in range(lanes)]
        moved = [lanes + lane - apart if lane & apart else lane + apart for lane in range(lanes)]
        return builder.fadd(_shuffle(builder, a, b, kept), _shuffle(builder, a, b, moved))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        a, b, c, d = (builder.extract_value(values[2], place) for place in range(4))
        folded = fold(builder, fold(builder, a, b, 1), fold(builder, c, d, 1), 2)
        sums = _shuffle(builder, folded, folded, range(4))
        for lane in range(4, lanes, 4):
            sums = builder.fadd(sums, _shuffle(builder, folded, folded, range(lane, lane + 4)))
        builder.store(
            sums, _address(context, builder, array, values[0], values[1], sums.type), align=4
        )

    return types.void(array, types.intp, four), emit


@intrinsic
def full(_: Any, like: Any, number: Any) -> Any:
    """`number` in every lane, in the precision of the array `like`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_vector(context, builder, values[1], number, signature.return_type)

    return Vector(like.dtype)(like, number), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, in double precision."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = ir.DoubleType()(0)
        for lane in range(vector.lanes):
            number = builder.extract_element(values[0], ir.IntType(32)(lane))
            result = builder.fadd(result, context.cast(builder, number, vector.dtype, types.double))
        return result

    return types.double(vector), emit


def _by_lane(operation: Callable[[Any, Any, Any], Any]) -> Any:
    """A function of two vectors, or of a vector and a number."""

    def typed(_: Any, a: Any, b: Any) -> Any:
        vector = a if isinstance(a, Vector) else b

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(values, (a, b), strict=True)
            return operation(builder, *(_as_vector(context, builder, *p, vector) for p in pairs))

        return vector(a, b), emit

    return intrinsic(typed)


def _operator(instruction: str, *symbols: Any) -> None:
    # The flag lets a product and a sum become one instruction.
    apply = _by_lane(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))

    def choose(a, b):  # type: ignore[no-untyped-def]
        if isinstance(a, Vector) or isinstance(b, Vector):
            return lambda a, b: apply(a, b)
        return None

    for symbol in symbols:
        overload(symbol)(choose)


_operator("fadd", operator.add, operator.iadd)
_operator("fsub", operator.sub)
_operator("fmul", operator.mul)
_operator("fdiv", operator.truediv)
maximum = _by_lane(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
below = _by_lane(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("<", a, b), a.type))
"""1 where a < b, and otherwise 0."""
equal = _by_lane(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("==", a, b), a.type))


class _Bits:
    """Arithmetic on a vector, and on its lanes read as integers."""

    def __init__(self, builder: Any, vector: Vector, value: Any) -> None:
        self.builder, self.lanes, self.single = builder, vector.lanes, vector.dtype.bitwidth == 32
        self.floats = value.type
        self.integers = ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.lanes)
        self.mantissa, self.bias = (23, 127) if self.single else (52, 1023)

    def real(self, number: float) -> Any:
        return self.floats([number] * self.lanes)

    def whole(self, number: int) -> Any:
        return self.integers([number] * self.lanes)

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        return self.builder.fadd(self.builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])

    def polynomial(self, x: Any, coefficients: list[float]) -> Any:
        result = self.real(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            result = self.multiply_add(result, x, self.real(coefficient))
        return result


@intrinsic
def exp(_: Any, vector: Any) -> Any:
    """For x ≤ 0. It is 2ⁿ · exp(r) with a whole n, and Taylor's series for the small r."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        on = _Bits(builder, vector, values[0])
        least = on.real(LEAST_EXPONENT)
        x = builder.select(builder.fcmp_ordered("<", values[0], least), least, values[0])
        # Adding this rounds n, and leaves the exponent of 2ⁿ in the lowest bits.
        shift = on.real(1.5 * 2**on.mantissa + on.bias)
        shifted = on.multiply_add(x, on.real(1 / math.log(2)), shift)
        r = on.multiply_add(builder.fsub(shifted, shift), on.real(-math.log(2)), x)
        power = builder.shl(builder.bitcast(shifted, on.integers), on.whole(on.mantissa))
        series = on.polynomial(r, [1 / math.factorial(k) for k in range(8 if on.single else 14)])
        return builder.fmul(series, builder.bitcast(power, on.floats))

    return vector(vector), emit


@intrinsic
def log1p(_: Any, vector: Any) -> Any:
    """For x ≥ 0. With 2ⁿ nearest to 1 + x, it is n · log 2 + 2 atanh(s) for a small s."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        on, x = _Bits(builder, vector, values[0]), values[0]
        one, mantissa = on.real(1), on.whole(on.mantissa)
        raised = builder.fmul(builder.fadd(x, one), on.real(math.sqrt(2)))
        exponent = builder.lshr(builder.bitcast(raised, on.integers), mantissa)
        power = builder.bitcast(builder.shl(exponent, mantissa), on.floats)
        s = builder.fdiv(
            builder.fadd(x, builder.fsub(one, power)), builder.fadd(x, builder.fadd(one, power))
        )
        odd = [2 / (2 * k + 1) for k in range(5 if on.single else 11)]
        series = builder.fmul(s, on.polynomial(builder.fmul(s, s), odd))
        n = builder.sitofp(builder.sub(exponent, on.whole(on.bias)), on.floats)
        return on.multiply_add(n, on.real(math.log(2)), series)

    return vector(vector), emit
