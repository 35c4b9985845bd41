"""A SIMD vector of 64 floats that kernels keep in registers. LLVM splits it into the CPU's native registers.

Numba vectorises a sum only if it may reorder the terms, which makes training nondeterministic. Here the order is
explicit. Kernels call these functions through the module, as `simd.load_vector`, so that their cache key depends on
this file.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import binding, ir  # type: ignore[import-untyped]
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from models.core.arrays import Floats

LANES = 64
Vector = Any
CACHE_LINE_BYTES = 64
HAS_AVX512 = bool(binding.get_host_cpu_features().get("avx512f"))  # if so, the registers fit more than two vectors


def force_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile and inline a kernel helper that returns vectors. A function call would pass them through memory."""
    return cast(Function, njit(forceinline=True, error_model="numpy")(function))


def allocate_aligned(*shape: int) -> Floats:
    """Allocate a float32 array aligned to a cache line. A load that spans two cache lines costs twice as much."""
    size = 4 * math.prod(shape)
    buffer = np.empty(size + CACHE_LINE_BYTES, np.uint8)
    start = -buffer.ctypes.data % CACHE_LINE_BYTES
    return buffer[start : start + size].view(np.float32).reshape(shape)


def pad_columns(matrix: Floats) -> Floats:
    """Return `matrix` as `load_vector` requires: contiguous float32, zero-padded to a multiple of `LANES` columns."""
    if padding := -matrix.shape[1] % LANES:
        matrix = np.pad(matrix, ((0, 0), (0, padding)))
    return np.ascontiguousarray(matrix, np.float32)


class _VectorType(types.Type):  # type: ignore[misc]
    pass


_VECTOR = _VectorType("Vector")
_IR_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_ZEROS = ir.Constant(_IR_VECTOR, None)
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _IR_VECTOR))


def _define_intrinsic(return_type: Any, *parameter_types: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Return a decorator that lets kernels call `emit(builder, *values)` as `emit(*values)`.

    A None in `parameter_types` denotes a matrix.
    """

    def register_intrinsic(emit: Callable[..., Any]) -> Callable[..., Any]:
        def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            arguments = [
                context.make_array(argument_type)(context, builder, value)
                if isinstance(argument_type, types.Array)
                else value
                for argument_type, value in zip(signature.args, values, strict=True)
            ]
            return emit(builder, *arguments)

        def resolve_types(context: Any, *argument_types: Any) -> Any:
            resolved_types = [
                parameter or argument_type
                for parameter, argument_type in zip(parameter_types, argument_types, strict=True)
            ]
            matrix_types = [
                argument_type
                for parameter, argument_type in zip(parameter_types, argument_types, strict=True)
                if parameter is None
            ]
            if any(
                argument_type.dtype != types.float32 or argument_type.ndim != 2 or argument_type.layout == "F"
                for argument_type in matrix_types
            ):
                raise TypeError(f"{emit.__name__} needs a float32 matrix with contiguous rows")
            return return_type(*resolved_types), generate_code

        resolve_types.__signature__ = inspect.signature(emit)  # type: ignore[attr-defined]
        operation: Callable[..., Any] = intrinsic(resolve_types)
        return operation

    return register_intrinsic


def _compute_address(builder: Any, matrix: Any, row: Any, column: Any) -> Any:
    row_bytes = builder.mul(row, builder.extract_value(matrix.strides, 0))
    start = builder.gep(builder.bitcast(matrix.data, cgutils.voidptr_t), [row_bytes])
    return builder.bitcast(builder.gep(builder.bitcast(start, matrix.data.type), [column]), _IR_VECTOR.as_pointer())


def _select_lanes(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes))


@_define_intrinsic(_VECTOR, None, types.intp, types.intp)
def load_vector(builder: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Load `matrix[row, column : column + LANES]` without a bounds check."""
    return builder.load(_compute_address(builder, matrix, row, column), align=4)


@_define_intrinsic(types.void, None, types.intp, types.intp, _VECTOR)
def store_vector(builder: Any, matrix: Any, row: Any, column: Any, vector: Any) -> None:
    builder.store(vector, _compute_address(builder, matrix, row, column), align=4)


@_define_intrinsic(types.void, None, types.intp, types.intp, _VECTOR)
def accumulate_vector(builder: Any, matrix: Any, row: Any, column: Any, vector: Any) -> None:
    address = _compute_address(builder, matrix, row, column)
    builder.store(builder.fadd(builder.load(address, align=4), vector), address, align=4)


@_define_intrinsic(_VECTOR, types.float32)
def broadcast_scalar(builder: Any, value: Any) -> Any:
    return _select_lanes(builder, builder.insert_element(_ZEROS, value, cgutils.int32_t(0)), [0] * LANES)


@_define_intrinsic(_VECTOR, _VECTOR, _VECTOR)
def subtract_vectors(builder: Any, a: Any, b: Any) -> Any:
    return builder.fsub(a, b)


@_define_intrinsic(_VECTOR, _VECTOR, _VECTOR)
def multiply_vectors(builder: Any, a: Any, b: Any) -> Any:
    return builder.fmul(a, b)


@_define_intrinsic(_VECTOR, _VECTOR, _VECTOR, _VECTOR)
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """a · b + c."""
    signature = ir.FunctionType(_IR_VECTOR, [_IR_VECTOR] * 3)
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, f"llvm.fmuladd.v{LANES}f32"), [a, b, c]
    )


@_define_intrinsic(_VECTOR, _VECTOR, _VECTOR)
def select_maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_define_intrinsic(_VECTOR, _VECTOR, _VECTOR)
def select_minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_define_intrinsic(_VECTOR, _VECTOR, _VECTOR, _VECTOR)
def select_where_at_least(builder: Any, a: Any, b: Any, value: Any) -> Any:
    """`value` in the lanes where a ≥ b, and zero elsewhere."""
    return builder.select(builder.fcmp_ordered(">=", a, b), value, _ZEROS)


@_define_intrinsic(types.float32, _VECTOR)
def sum_lanes(builder: Any, vector: Any) -> Any:
    """Sum the lanes by repeatedly adding the two halves."""
    while (half := vector.type.count // 2) > 0:
        lanes = list(range(2 * half))
        vector = builder.fadd(*(_select_lanes(builder, vector, part) for part in (lanes[:half], lanes[half:])))
    return builder.extract_element(vector, cgutils.int32_t(0))


@_define_intrinsic(types.int64, _VECTOR)
def compute_nonzero_mask(builder: Any, vector: Any) -> Any:
    """Return a mask in which bit i is set if lane i is nonzero."""
    return builder.bitcast(builder.fcmp_unordered("!=", vector, _ZEROS), ir.IntType(LANES))


@_define_intrinsic(types.int64, types.int64)
def count_trailing_zeros(builder: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit."""
    return builder.cttz(bits, cgutils.true_bit)
