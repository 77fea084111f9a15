"""How element types relate: which holds which, and what two of them promote to."""

from __future__ import annotations

import functools
from collections.abc import Collection

import numpy as np
import onnx_ir as ir
from onnx_ir import DataType

FLOATS = (DataType.FLOAT16, DataType.BFLOAT16, DataType.FLOAT, DataType.DOUBLE)
INDEX_TYPES = (DataType.INT32, DataType.INT64)
BOOLEAN, INTEGER, FLOATING, OTHER = range(4)

_INTEGERS = (DataType.INT16, *INDEX_TYPES)
_FRACTION_BITS = dict(zip(FLOATS, (11, 8, 24, 53)))
_EXPONENT_BITS = dict(zip(FLOATS, (5, 8, 8, 11)))
_BY_NAME = {onnx_type.name.lower(): onnx_type for onnx_type in DataType}


def named(text: str) -> DataType | None:
    """The element type in a schema's name of a type, such as `seq(tensor(float))`."""
    return None if "map(" in text else _BY_NAME.get(text.rstrip(")").rpartition("(")[2])


@functools.cache
def category(dtype: DataType) -> int:
    """A computation is never moved to a lower category than its operands, unless it must be."""
    if dtype == DataType.BOOL:
        return BOOLEAN
    if dtype.is_integer():
        return INTEGER
    return FLOATING if dtype.is_floating_point() else OTHER


@functools.cache
def holds(wide: DataType, narrow: DataType) -> bool:
    """Whether every value of `narrow` is a value of `wide`."""
    if wide == narrow:
        return True
    if category(wide) < category(narrow) or category(wide) == OTHER:
        return False
    if narrow == DataType.BOOL:
        return category(wide) == INTEGER or wide in FLOATS
    if category(wide) == INTEGER:
        return bool(wide.min <= narrow.min and narrow.max <= wide.max)
    if wide not in FLOATS:
        return False
    if category(narrow) == INTEGER:
        return narrow.bitwidth <= _FRACTION_BITS[wide]
    if narrow not in FLOATS:  # 8 bits or fewer
        return wide != DataType.FLOAT16 or narrow != DataType.FLOAT8E8M0
    return all(bits[narrow] <= bits[wide] for bits in (_FRACTION_BITS, _EXPONENT_BITS))


def promote(types: Collection[DataType]) -> DataType:
    """The narrowest type that holds those of the highest category, as in PyTorch."""
    highest = max(map(category, types))
    rivals = sorted(dtype for dtype in types if category(dtype) == highest)
    wider = {INTEGER: _INTEGERS, FLOATING: FLOATS[2:]}.get(highest, ())
    enough = (it for it in (*rivals, *wider) if all(holds(it, other) for other in rivals))
    return next(enough, wider[-1] if wider else rivals[0])


def nearest(dtype: DataType, allowed: Collection[DataType]) -> DataType:
    """The allowed type that serves best in place of one that is not allowed."""
    usual = (DataType.INT32, DataType.INT64, DataType.FLOAT, DataType.DOUBLE)

    def distance(other: DataType) -> tuple[int, ...]:
        step = category(other) - category(dtype)
        is_lossy = not step and not holds(other, dtype)
        order = usual.index(other) if other in usual else len(usual)
        if step < 0 or is_lossy:
            order = -other.bitwidth if other in usual else order
        return step < 0, abs(step), is_lossy, order, other

    return min(allowed, key=distance)


def converted(tensor: ir.TensorProtocol, dtype: DataType) -> np.ndarray:
    """The content in another type. Finite floats stay finite, as float16 converters keep them."""
    content = tensor.numpy()
    with np.errstate(all="ignore"):
        if dtype in FLOATS and not holds(dtype, tensor.dtype):
            content = content.astype(np.float64)
            bounded = np.clip(content, float(dtype.min), float(dtype.max))
            content = np.where(np.isfinite(content), bounded, content)
        return np.asarray(content.astype(dtype.numpy()))


def is_exact(tensor: ir.TensorProtocol, dtype: DataType) -> bool:
    """Whether this content, if not every value of its type, survives the conversion."""
    if holds(dtype, tensor.dtype):
        return True
    if OTHER in (category(dtype), category(tensor.dtype)):
        return False
    content, result = tensor.numpy(), converted(tensor, dtype)
    with np.errstate(all="ignore"):
        is_same = (result.astype(content.dtype) == content) & ((result < 0) == (content < 0))
    return bool(np.all(is_same | ((result != result) & (content != content))))


def is_in_range(tensor: ir.TensorProtocol, dtype: DataType, each: bool = False) -> bool:
    """Whether the conversion only rounds: nothing overflows, and the largest does not vanish.

    With `each`, no element may vanish.
    """
    if dtype not in FLOATS or category(tensor.dtype) == OTHER:
        return dtype == DataType.BOOL or is_exact(tensor, dtype)
    content = np.abs(tensor.numpy().astype(np.float64))
    content = content[np.isfinite(content) & (content > 0)]
    if not content.size or content.max() > float(dtype.max):
        return not content.size
    smallest = content.min() if each else content.max()
    # A subnormal number has fewer digits, and may lose a few of them.
    return bool(smallest >= float(dtype.tiny) / 16)
