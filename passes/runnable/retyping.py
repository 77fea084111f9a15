"""Moves nodes to another element type, between Casts that keep the types around them."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import onnx_ir as ir
from onnx_ir import DataType

from onnx_mend.ir_utils.graph.forms import schema_at
from onnx_mend.ir_utils.graph.nodes import attribute, bodies, is_standard
from onnx_mend.ir_utils.rewriting.editing import inherit
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.passes.malformed.types.signatures import FOLLOWERS, Group, groups_of

_SINGLE = DataType.FLOAT


def type_groups(node: ir.Node, opset: int) -> tuple[Group, ...]:
    """The node's type parameters, of which there are none if no schema tells."""
    is_stated = type_attribute(node, opset) in node.attributes
    follows = node.op_type in FOLLOWERS and not node.domain and not is_stated
    counts = len(node.inputs), len(node.outputs)
    return groups_of(node.domain, node.op_type, opset, *counts, follows) or ()


def type_attribute(node: ir.Node, opset: int) -> str | None:
    """The attribute that can state the type of the node's output."""
    schema = schema_at(node.op_type, opset, node.domain)
    if is_standard(node, "ConstantOfShape"):
        return "value"
    names = ("to", "dtype", "output_dtype", "output_datatype")
    return next((it for it in names if schema and it in schema.attributes), None)


def stating(name: str, dtype: DataType, old: object) -> ir.Attr:
    """A `type_attribute` for this type, in the place of the old one."""
    if isinstance(old, ir.TensorProtocol):
        return ir.AttrTensor(name, ir.tensor(old.numpy().astype(dtype.numpy())))
    return ir.AttrInt64(name, int(dtype))


class Retyper:
    """Moved nodes that follow each other hand floats on without a Cast between them."""

    def __init__(self, rewriter: Rewriter, half: DataType = DataType.FLOAT16) -> None:
        """`half` is the type that `widen` moves from."""
        self.rewriter, self._half = rewriter, half
        self.twins: dict[ir.Value, ir.Value] = {}
        """For each float that is cast back, the value that it is cast from."""

    def converted(self, value: ir.Value, dtype: DataType) -> ir.Value:
        """The value in this type, at the rewriter's insertion point."""
        rewriter, twin = self.rewriter, self.twins.get(value)
        if twin is not None and rewriter.fact(twin).dtype == dtype:
            return twin
        return rewriter.shared(("retyped", value, dtype), lambda: rewriter.cast(value, dtype))

    def move(self, node: ir.Node, changes: Mapping[Group, DataType]) -> None:
        """Gives these type parameters other types."""
        rewriter = self.rewriter.before(node)
        for group, dtype in changes.items():
            for index in group.inputs:
                if (value := node.inputs[index]) is not None:
                    rewriter.set_input(node, index, self.converted(value, dtype))
            if not group.inputs and (name := type_attribute(node, rewriter.opset)):
                node.attributes[name] = stating(name, dtype, attribute(node, name))
            for index in group.outputs:
                self._cast_back(node.outputs[index], dtype, node.append)

    def widen(self, graph: ir.Graph, is_chosen: Callable[[ir.Node], bool]) -> None:
        """Moves the chosen nodes from half precision to float32, in bodies too."""
        for node in [it for it in graph if is_chosen(it) or bodies(it)]:
            if not bodies(node):
                self.move(node, self._groups_in_half(node))
            elif is_chosen(node):
                self._widen_control_flow(node, is_chosen)
            else:
                for body in bodies(node):
                    self.widen(body, is_chosen)

    def _groups_in_half(self, node: ir.Node) -> dict[Group, DataType]:
        rewriter, changes = self.rewriter, {}
        if any(rewriter.fact(it).item for it in (*node.inputs, *node.outputs)):
            return {}
        opset = rewriter.model.opset_imports.get(node.domain, 1)
        for group in type_groups(node, opset):
            values = [node.inputs[at] for at in group.inputs]
            if not values and type_attribute(node, opset):
                values = [node.outputs[at] for at in group.outputs]
            if _SINGLE in group.allowed and any(map(self._is_half, values)):
                changes[group] = _SINGLE
        return changes

    def _widen_control_flow(self, node: ir.Node, is_chosen: Callable[[ir.Node], bool]) -> None:
        """All its half-precision operands move together, and with them those of its bodies."""
        for body in bodies(node):
            for value in filter(self._is_half, body.inputs):
                self._cast_back(value, _SINGLE, body[0].prepend if len(body) else body.append)
            self.widen(body, is_chosen)
            for index, value in enumerate(list(body.outputs)):
                if self._is_half(value):
                    identity = self.rewriter.make_node("Identity", [value], "Identity")
                    body.append(identity)
                    self._widen_inputs(identity)
                    (result,) = identity.outputs
                    result.type, body.outputs[index] = ir.TensorType(_SINGLE), result
        self._widen_inputs(node)
        for value in filter(self._is_half, node.outputs):
            self._cast_back(value, _SINGLE, node.append)

    def _widen_inputs(self, node: ir.Node) -> None:
        rewriter = self.rewriter.before(node)
        for index, value in enumerate(node.inputs):
            if value is not None and self._is_half(value):
                rewriter.set_input(node, index, self.converted(value, _SINGLE))

    def _is_half(self, value: ir.Value | None) -> bool:
        return self.rewriter.fact(value).dtype == self._half

    def _cast_back(
        self, value: ir.Value, dtype: DataType, place: Callable[[ir.Node], None]
    ) -> None:
        """The value now has this type. Its readers get a Cast's result, which takes its name."""
        rewriter = self.rewriter
        fact, name = rewriter.fact(value), value.name
        if not name or fact.dtype is None:
            return
        cast = rewriter.make_node("Cast", [None], "Cast", to=int(fact.dtype))
        place(cast)
        (restored,) = cast.outputs
        spare_name = restored.name
        rewriter.replace(value, restored)
        cast.replace_input_with(0, value)
        inherit(restored, value, name)
        value.name, value.type = spare_name, ir.TensorType(dtype)
        rewriter.analysis.record(restored, fact)
        rewriter.analysis.record(value, Fact(dtype, fact.shape))
        rewriter.release([restored])
        if fact.dtype.is_floating_point():  # an integer must wrap around as it did
            self.twins[restored] = value
