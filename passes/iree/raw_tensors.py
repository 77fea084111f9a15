"""IREE's importer reads 16-bit floats only as bytes, and converters often store them as numbers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils.files.tensors.weights import swap_tensors
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.iree.workaround import mended

_ONLY_AS_BYTES = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16, ir.DataType.UINT16)


@dataclass
class RawTensors(Pass):
    """Store as `raw_data` the tensors that IREE cannot read from `int32_data` (IREE 3.14)."""

    name = "iree-raw-tensors"
    needed_by: ClassVar[str] = "3.14"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        count = 0

        def as_bytes(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
            nonlocal count
            is_listed = isinstance(tensor, ir.serde.TensorProtoTensor) and tensor.raw.int32_data
            if not is_listed or tensor.dtype not in _ONLY_AS_BYTES:
                return tensor
            count += 1
            return ir.Tensor(tensor.numpy(), tensor.dtype, name=tensor.name)

        swap_tensors(model, as_bytes)
        if count:
            problem = f"IREE's importer rejects 16-bit tensors in int32_data ({count} here)"
            context.report(mended("iree-tensor-storage", problem))
        return bool(count)
