"""The sets of values that must have one element type."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import onnx_ir as ir
from onnx_ir import DataType

from onnx_mend.ir_utils.graph.forms import schema_at
from onnx_mend.ir_utils.graph.nodes import CONTROL_FLOW, constant_tensor, subgraphs
from onnx_mend.ir_utils.graph.tensor_headers import header_of
from onnx_mend.passes.malformed.types.signatures import FOLLOWERS, TYPE_ATTRIBUTES, groups_of

Use: TypeAlias = "tuple[ir.Value, ir.Node | ir.Graph, int]"
"""A value, and the input of a node or the output of a graph that reads it."""

_TYPES = {int(dtype): dtype for dtype in DataType if dtype}
_ANY = frozenset(_TYPES.values())
_BOOL, _INT64 = frozenset({DataType.BOOL}), frozenset({DataType.INT64})
_READING_INT64 = ("Pad", "CenterCropPad")
"""Their schemas allow int32 indices, and onnx's inference rejects a constant that is not int64."""
_TYPES_OF_ATTRIBUTES = {
    ir.AttributeType.FLOAT: DataType.FLOAT,
    ir.AttributeType.FLOATS: DataType.FLOAT,
    ir.AttributeType.INT: DataType.INT64,
    ir.AttributeType.INTS: DataType.INT64,
    ir.AttributeType.STRING: DataType.STRING,
    ir.AttributeType.STRINGS: DataType.STRING,
}


@dataclass(slots=True, eq=False)
class Tie:
    """Values that are read and values that are computed, all in one type."""

    node: ir.Node | None
    uses: Sequence[Use]
    results: Sequence[ir.Value]
    allowed: frozenset[DataType] = _ANY
    """Empty if no schema tells: then the operands must stay as they are."""
    stated: DataType | None = None
    """The type that a declaration, a tensor, an attribute or the schema gives."""
    parameter: str = ""


def declared_type(value: ir.Value) -> DataType | None:
    """The element type in a value's annotation."""
    declared = value.type
    # isinstance is slow on onnx-ir's types, which are protocols.
    return None if declared is None or type(declared) is ir.OpaqueType else declared.dtype or None


def input_ties(graph: ir.Graph) -> list[Tie]:
    """Inputs whose types come from outside."""
    return [Tie(None, (), [value], stated=declared_type(value)) for value in graph.inputs]


@dataclass
class TieReader:
    """Reads the nodes of the main graph, or of one call of a function."""

    model: ir.Model
    opsets: Mapping[str, int]
    arguments: Mapping[str, ir.Attr]

    def graph(self, graph: ir.Graph) -> Iterator[Tie | ir.Node]:
        """The ties in the order of computation, and in their place the calls of functions."""
        for value in graph.initializers.values():
            if value.const_value is not None and not value.is_graph_input():
                yield Tie(None, (), [value], stated=header_of(value.const_value)[0])
        functions = self.model.functions
        for node in graph:
            if functions and node.op_identifier() in functions:
                yield node
            elif node.op_type in CONTROL_FLOW and not node.domain:
                yield from self._control_flow(node)
            else:
                yield from self._plain(node)

    def resolve(self, held: ir.Attr) -> ir.Attr | None:
        """The attribute itself, or the argument that it refers to."""
        return held if held.ref_attr_name is None else self.arguments.get(held.ref_attr_name)

    def _plain(self, node: ir.Node) -> Iterator[Tie | ir.Node]:
        domain, op_type, inputs, outputs = node.domain, node.op_type, node.inputs, node.outputs
        follows = op_type in FOLLOWERS and not domain and self._stated(node) is None
        follows = follows and not (op_type == "LinearAttention" and any(inputs[3:4]))
        opset = self.opsets.get(domain, 1)
        groups = groups_of(domain, op_type, opset, len(inputs), len(outputs), follows)
        if groups is None:
            yield from self._unknown(node)
            return
        for parameter, allowed, read, computed, stated in groups:
            uses = [(value, node, at) for at in read if (value := inputs[at]) is not None]
            results = [outputs[at] for at in computed]
            if results and not uses and not stated:
                stated = None if domain else self._stated(node) or self._default(node, opset)
                if not stated:
                    stated, allowed = declared_type(results[0]), frozenset()
            elif op_type in _READING_INT64 and parameter == "Tind" and uses:
                allowed = allowed if constant_tensor(uses[0][0]) is None else _INT64
            yield Tie(node, uses, results, allowed, stated, parameter)

    def _stated(self, node: ir.Node) -> DataType | None:
        is_constant = node.op_type == "Constant"
        for name, held in node.attributes.data.items():
            given = self.resolve(held) if is_constant or name in TYPE_ATTRIBUTES else None
            if given is None or given.value is None:
                continue
            if given.type is ir.AttributeType.TENSOR:
                return header_of(given.value)[0]
            if given.type is ir.AttributeType.TYPE_PROTO:
                return declared_type(ir.Value(type=given.value.type))
            return _TYPES_OF_ATTRIBUTES.get(given.type) if is_constant else _TYPES.get(given.value)
        return None

    def _default(self, node: ir.Node, opset: int) -> DataType | None:
        if node.op_type in ("ConstantOfShape", "SequenceEmpty"):
            return DataType.FLOAT
        if node.op_type == "QuantizeLinear":
            return DataType.UINT8
        schema = schema_at(node.op_type, opset)
        formals = {} if schema is None else schema.attributes
        defaults = (formals[name].default_value.i for name in TYPE_ATTRIBUTES if name in formals)
        return _TYPES.get(next(defaults, 0))

    def _unknown(self, node: ir.Node) -> Iterator[Tie | ir.Node]:
        for index, value in enumerate(node.inputs):
            if value is not None:
                yield Tie(node, [(value, node, index)], (), frozenset())
        for body in subgraphs(node):
            yield from input_ties(body)
            yield from self.graph(body)
            for use in _returned(body):
                yield Tie(node, [use], (), frozenset())
        for value in node.outputs:
            yield Tie(node, (), [value], frozenset(), declared_type(value))

    def _control_flow(self, node: ir.Node) -> Iterator[Tie | ir.Node]:
        bodies = subgraphs(node)
        is_batched_scan = node.op_type == "Scan" and self.opsets.get("", 1) < 9
        if len(bodies) != (2 if node.op_type == "If" else 1) or is_batched_scan:
            yield from self._unknown(node)
            return
        given = [[(value, node, at)] if value else [] for at, value in enumerate(node.inputs)]
        results = [[value] for value in node.outputs]
        returned = [list(uses) for uses in zip(*map(_returned, bodies))]
        if node.op_type == "If":
            yield Tie(node, given[0], (), _BOOL, DataType.BOOL)
        else:
            formals = [[value] for value in bodies[0].inputs]
            if node.op_type == "Loop":
                yield Tie(node, given.pop(0), formals.pop(0), _INT64, DataType.INT64)
                condition = [*given.pop(0), *returned.pop(0)]
                yield Tie(node, condition, formals.pop(0), _BOOL, DataType.BOOL)
            for _ in range(min(_carried_count(node), len(formals), len(returned), len(results))):
                yield Tie(node, given.pop(0) + returned.pop(0), formals.pop(0) + results.pop(0))
            yield from (Tie(node, uses, formal) for uses, formal in zip(given, formals))
        for body in bodies:
            yield from self.graph(body)
        yield from (Tie(node, uses, result) for uses, result in zip(returned, results))


def _returned(body: ir.Graph) -> list[Use]:
    return [(value, body, index) for index, value in enumerate(body.outputs)]


def _carried_count(node: ir.Node) -> int:
    if node.op_type == "Loop":
        return len(node.inputs) - 2
    scanned = node.attributes.get("num_scan_inputs")
    return len(node.inputs) - scanned.value if scanned and isinstance(scanned.value, int) else 0
