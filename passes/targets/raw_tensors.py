"""The importer reads 16-bit floats only as bytes, and converters often store them as numbers."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.files.tensors.weights import swap_tensors
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.targets.target import TargetPass

_ONLY_AS_BYTES = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16, ir.DataType.UINT16)


class RawTensors(TargetPass):
    """Store as `raw_data` the tensors that {} cannot read from `int32_data`."""

    name = "{}-raw-tensors"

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
            problem = f"does not import 16-bit tensors in int32_data ({count} here)"
            self.report_mended(context, "tensor-storage", problem)
        return bool(count)
