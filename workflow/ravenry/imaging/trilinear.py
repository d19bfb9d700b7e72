"""Trilinear interpolation in compiled code. Positions are indices, clamped to the array."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ravenry.imaging.compiled import jit_no_alloc

LANES = 4  # channels that one SIMD register holds


@jit_no_alloc(forceinline=True)
def bracket(position: float, length: int) -> tuple[int, float]:
    """The lower of the two voxels around a position, and the weight of the upper."""
    inside = min(max(np.float32(position), np.float32(0)), np.float32(length - 1))
    # Unsigned, so that even a NaN lands inside the array.
    lower = min(np.uint32(np.int32(inside)), np.uint32(length - 2))
    return lower, inside - np.float32(lower)  # type: ignore[return-value]


@intrinsic
def _blend(_: Any, array: Any, first: Any, x: Any, y: Any, z: Any) -> Any:
    """Blend the eight voxels from flat voxel number `first`, all channels in one SIMD register.

    numba does not vectorise across channels itself, and this is the hottest line of a warp.
    """
    lanes = LANES if array.ndim == 4 else 1
    if array.dtype != types.float32 or array.layout != "C":
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = context.make_array(signature.args[0])(context, builder, values[0])
        shape = cgutils.unpack_tuple(builder, source.shape)
        vector = ir.VectorType(ir.FloatType(), lanes)
        voxels = builder.bitcast(source.data, vector.as_pointer())
        strides = (builder.mul(shape[1], shape[2]), shape[2], shape[2].type(1))
        every_lane = ir.Constant(ir.VectorType(ir.IntType(32), lanes), None)
        fused = ("contract",)

        def along(axis: int, index: Any) -> Any:
            if axis == 3:
                return builder.load(builder.gep(voxels, [index]), align=4)
            low = along(axis + 1, index)
            high = along(axis + 1, builder.add(index, strides[axis]))
            weight = builder.insert_element(vector(None), values[2 + axis], ir.IntType(32)(0))
            weight = builder.shuffle_vector(weight, weight, every_lane)
            return builder.fadd(
                low, builder.fmul(weight, builder.fsub(high, low), flags=fused), flags=fused
            )

        blended = along(0, values[1])
        parts = [builder.extract_element(blended, ir.IntType(32)(lane)) for lane in range(lanes)]
        return context.make_tuple(builder, signature.return_type, parts)

    weights = (types.float32,) * 3
    return types.UniTuple(types.float32, lanes)(array, types.int64, *weights), generate


@jit_no_alloc(forceinline=True)
def trilinear(array: np.ndarray, x: float, y: float, z: float) -> Any:
    """The value of a float32 array (x, y, z) as a 1-tuple, or of (x, y, z, 4) as a 4-tuple."""
    i, along_x = bracket(x, array.shape[0])
    j, along_y = bracket(y, array.shape[1])
    k, along_z = bracket(z, array.shape[2])
    first = (np.int64(i) * array.shape[1] + np.int64(j)) * array.shape[2] + np.int64(k)
    return _blend(array, first, along_x, along_y, along_z)  # type: ignore[call-arg]


@jit_no_alloc(forceinline=True)
def affine_point(matrix: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    """Apply a float32 affine matrix to one point."""
    return (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z + matrix[0, 3],
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z + matrix[1, 3],
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + matrix[2, 3],
    )


@jit_no_alloc(forceinline=True)
def within(array: np.ndarray, x: float, y: float, z: float) -> bool:
    """Whether a position lies in the box that the array's voxels fill."""
    half = np.float32(0.5)
    return bool(
        (min(x, y, z) >= -half)
        & (x + half < array.shape[0])
        & (y + half < array.shape[1])
        & (z + half < array.shape[2])
    )


@jit_no_alloc(forceinline=True)
def triple_product(a: tuple, b: tuple, c: tuple) -> float:
    """The signed volume that three vectors span."""
    return (
        a[0] * (b[1] * c[2] - b[2] * c[1])
        - a[1] * (b[0] * c[2] - b[2] * c[0])
        + a[2] * (b[0] * c[1] - b[1] * c[0])
    )
