"""Describes a node by the traits on which a compiler's behaviour may depend."""

from __future__ import annotations

from collections.abc import Iterator

import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.graph.forms import schema_at
from onnx_mend.ir_utils.graph.nodes import is_used
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis

EMPTY = "an empty tensor"

_OPTIONAL = onnx.defs.OpSchema.FormalParameterOption.Optional


def operator_of(node: ir.Node) -> str:
    """The operator, after its domain if it has one."""
    return f"{node.domain}.{node.op_type}" if node.domain else node.op_type


def types_of(node: ir.Node, analysis: ShapeAnalysis) -> set[str]:
    """The element types of the inputs and the outputs, as far as they are known."""
    facts = map(analysis.fact, (*node.inputs, *node.outputs))
    return {fact.dtype.name.lower() for fact in facts if fact.dtype is not None}


def traits_of(node: ir.Node, analysis: ShapeAnalysis) -> frozenset[str]:
    """Phrases such as `float16 input` and `mode=cubic`, each of which can follow "with"."""
    schema = None if node.domain else schema_at(node.op_type, analysis.model.opset_imports[""])
    found = [*_of_tensors(node, analysis), *_of_attributes(node, schema)]
    for formal, value in zip(schema.inputs if schema else (), node.inputs):
        fact = analysis.fact(value)
        if value is not None and formal.option == _OPTIONAL:
            found.append(f"the input {formal.name}")
        is_setting = value is not node.inputs[0] and fact.rank in (0, 1)
        if is_setting and fact.dtype == ir.DataType.INT64 and fact.ints is None:
            found.append(f"computed {formal.name}")
    found += (
        f"output {at} in use" for at, value in enumerate(node.outputs) if at and is_used(value)
    )
    return frozenset(found)


def _of_tensors(node: ir.Node, analysis: ShapeAnalysis) -> Iterator[str]:
    inputs = [analysis.fact(value) for value in node.inputs if value is not None]
    outputs = [analysis.fact(value) for value in node.outputs[:1]]
    for role, facts in (("input", inputs[:1]), ("output", outputs)):
        yield from (f"{it.dtype.name.lower()} {role}" for it in facts if it.dtype is not None)
    shapes = [fact.shape or () for fact in (*inputs, *outputs)]
    if any(not isinstance(dim, int) for shape in shapes for dim in shape):
        yield "dynamic dims"
    # The analysis takes an input's declared 0 for an unknown size, and a compiler does not.
    declared = [value.shape or () for value in node.inputs if value is not None]
    # An empty vector after the first operand is a setting, such as a Resize's absent region.
    data = [*shapes[:1], *(shape for shape in (*shapes, *declared) if len(shape) > 1)]
    if any(0 in shape for shape in (*data, *declared[:1])):
        yield EMPTY


def _of_attributes(node: ir.Node, schema: onnx.defs.OpSchema | None) -> Iterator[str]:
    """Modes and flags count by their value. A number or a list counts only by being there."""
    for name, given in node.attributes.items():
        formal = schema.attributes.get(name) if schema else None
        if formal is not None and formal.default_value.type:
            if ir.serde.deserialize_attribute(formal.default_value).value == given.value:
                continue
        elif formal is not None and formal.required and given.type is not ir.AttributeType.STRING:
            continue
        is_flag = given.type is ir.AttributeType.INT and given.value in (0, 1) and name != "axis"
        is_mode = given.type is ir.AttributeType.STRING and name != "equation"
        yield f"{name}={given.value}" if is_flag or is_mode else f"{name} set"
