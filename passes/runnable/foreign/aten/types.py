"""PyTorch's numbers for element types, and its promotion of mixed operands."""

from __future__ import annotations

from onnx_ir import DataType

from onnx_mend.ir_utils.graph.nodes import constant_tensor
from onnx_mend.passes.malformed.types.lattice import FLOATING, category, promote
from onnx_mend.passes.runnable.drafting import require
from onnx_mend.passes.runnable.tensors import Tensor

_SCALAR_TYPES = {
    0: DataType.UINT8,
    1: DataType.INT8,
    2: DataType.INT16,
    3: DataType.INT32,
    4: DataType.INT64,
    5: DataType.FLOAT16,
    6: DataType.FLOAT,
    7: DataType.DOUBLE,
    11: DataType.BOOL,
    15: DataType.BFLOAT16,
}


def scalar_type(number: int | None, default: DataType) -> DataType:
    """The type that a `dtype` argument stands for."""
    require(number is None or number in _SCALAR_TYPES, f"its dtype is {number}")
    return default if number is None else _SCALAR_TYPES[number]


def common_type(*operands: Tensor) -> DataType:
    """A scalar counts only if it is of a higher category, and a Python number even less."""
    highest = max(category(it.dtype) for it in operands)
    rivals = [it for it in operands if category(it.dtype) == highest]
    if len({it.dtype for it in operands}) == 1 and not all(map(_is_python_number, operands)):
        return operands[0].dtype
    tensors = [it for it in rivals if it.rank] or [it for it in rivals if not _is_python_number(it)]
    if not tensors and highest == FLOATING:
        return DataType.FLOAT
    return promote({it.dtype for it in tensors or rivals})


def promoted(*operands: Tensor) -> list[Tensor]:
    """The operands in their common type."""
    dtype = common_type(*operands)
    return [it.to(dtype) for it in operands]


def floating(*operands: Tensor) -> list[Tensor]:
    """The operands in their common type, or in float32 if that is no float."""
    dtype = common_type(*operands)
    return [it.to(dtype if dtype.is_floating_point() else DataType.FLOAT) for it in operands]


def accumulated(x: Tensor, dtype: int | None) -> Tensor:
    """The operand of a sum or a product, in which integers and booleans are int64."""
    return x.to(scalar_type(dtype, x.dtype if x.dtype.is_floating_point() else DataType.INT64))


def _is_python_number(operand: Tensor) -> bool:
    tensor = constant_tensor(operand.value)
    return tensor is not None and not tensor.shape.rank()
