"""Lets float32 stand in for inputs and outputs of types that numpy lacks, such as bfloat16."""

from __future__ import annotations

import onnx
import onnx_ir as ir

SUFFIX = ".onnx_mend.float32"
"""Ends the name of a stand-in. The child process knows it too, and hides it."""


def has_stand_in(dtype: int, opset: int) -> bool:
    """Whether numpy lacks the type, and a Cast of this opset takes it."""
    if dtype < ir.DataType.BFLOAT16 or not 0 < opset <= onnx.defs.onnx_opset_version():
        return False
    castable = onnx.defs.get_schema("Cast", opset).type_constraints[0].allowed_type_strs
    return f"tensor({ir.DataType(dtype).name.lower()})" in castable


def add_stand_ins(proto: onnx.ModelProto) -> None:
    """Puts a Cast between each such value and the caller."""
    graph, opset = proto.graph, next((it.version for it in proto.opset_import if not it.domain), 0)
    defaults = {tensor.name for tensor in graph.initializer}
    for values, is_input in ((graph.input, True), (graph.output, False)):
        for value in values:
            name, dtype = value.name, value.type.tensor_type.elem_type
            if not has_stand_in(dtype, opset) or (is_input and name in defaults):
                continue
            value.name, value.type.tensor_type.elem_type = name + SUFFIX, onnx.TensorProto.FLOAT
            if is_input:
                graph.node.insert(0, onnx.helper.make_node("Cast", [value.name], [name], to=dtype))
            elif all(it.name != value.name for it in graph.input):
                to = onnx.TensorProto.FLOAT
                graph.node.append(onnx.helper.make_node("Cast", [name], [value.name], to=to))
