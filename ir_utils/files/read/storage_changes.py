"""Tells where loading has changed how tensors are stored, and the user would notice."""

from __future__ import annotations

from collections.abc import Collection

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Severity
from onnx_mend.ir_utils.files.normalise.faults import Mended
from onnx_mend.ir_utils.graph.nodes import constant_tensor, model_nodes

# The first input whose content shape inference reads.
_FIRST_SIZES = {
    **dict.fromkeys(("ConstantOfShape", "Range"), 0),
    **dict.fromkeys(("Expand", "Pad", "Reshape", "Resize", "Slice", "Split", "Squeeze"), 1),
    **dict.fromkeys(("Tile", "TopK", "Unsqueeze", "Upsample"), 1),
}


def external_sizes(model: ir.Model, brought_in: Collection[str]) -> list[Mended]:
    """onnxruntime does not load a model whose sizes or axes are in external data."""
    for node in model_nodes(model) if brought_in else ():
        first = 1 if node.op_type.startswith("Reduce") else _FIRST_SIZES.get(node.op_type)
        for value in node.inputs[first:] if first is not None and not node.domain else ():
            tensor = constant_tensor(value)
            if tensor is not None and tensor.name in brought_in and _decides_sizes(node, tensor):
                message = f"{tensor.name!r} decides sizes and is external data -> in the model"
                return [Mended("external-sizes", node.name, message)]
    return []


def _decides_sizes(node: ir.Node, tensor: ir.TensorProtocol) -> bool:
    return tensor.size > 0 and (node.op_type != "Pad" or tensor.dtype.is_integer())


def dense_weights(size: int) -> list[Diagnostic]:
    """A note if sparse tensors were made dense, since the file may grow many times over."""
    message = f"the sparse tensors are written dense, and then take {size:,} bytes"
    note = Diagnostic(code="sparse-made-dense", severity=Severity.NOTE, message=message)
    return [note] if size else []
