"""onnx's own inference for one node, for the standard operators that have no rule here."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.facts import UNKNOWN, Fact
from onnx_mend.ir_utils.shapes.operation import Operation, Undecided

_REFUSALS = (
    onnx.defs.SchemaError,
    onnx.shape_inference.InferenceError,
    onnx.checker.ValidationError,
    ir.serde.SerdeError,
    Undecided,
    RuntimeError,
    TypeError,
    ValueError,
)
_BODIES = (ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS)


def infer_with_onnx(op: Operation, *, types_only: bool = False) -> Sequence[Fact]:
    """The outputs as onnx infers them. Of the dims it gives, numbers and copied dims are kept."""
    if op.node.domain not in ("", "ai.onnx.ml") or not onnx.defs.has(
        op.node.op_type, op.version, op.node.domain
    ):
        return ()
    known: dict[Dim, str] = {}

    def name_of(dim: Dim) -> int | str:
        return dim if isinstance(dim, int) else known.setdefault(dim, f"dim{len(known)}")

    try:
        node = node_proto(op)
        given = [(name, fact) for name, fact in zip(node.input, op.inputs) if name]
        types = {name: _type_proto(fact, None if types_only else name_of) for name, fact in given}
        data = {} if types_only else _constants(given)
        schema = onnx.defs.get_schema(node.op_type, op.version, node.domain)
        inferred = onnx.shape_inference.infer_node_outputs(schema, node, types, data)
    except _REFUSALS:
        return ()
    dims_by_name = {name: dim for dim, name in known.items()}
    facts = [_fact(op, inferred.get(name), dims_by_name) for name in node.output]
    return [Fact(fact.dtype) for fact in facts] if types_only else facts


def node_proto(op: Operation) -> onnx.NodeProto:
    """The node alone, with the attributes of this call. Raises Undecided if it has a body."""
    node = onnx.NodeProto(op_type=op.node.op_type, domain=op.node.domain)
    node.input.extend(f"in{i}" if op.has_input(i) else "" for i in range(len(op.inputs)))
    node.output.extend(f"out{i}" for i in range(len(op.node.outputs)))
    for name, attribute in op.node.attributes.items():
        if attribute.type in _BODIES:  # onnx would trust the annotations in it
            raise Undecided
        if (value := op.attribute(name)) is not None:
            resolved = ir.Attr(name, attribute.type, value)
            ir.serde.serialize_attribute_into(node.attribute.add(), resolved)
    return node


def _type_proto(fact: Fact, name_of: Callable[[Dim], int | str] | None) -> onnx.TypeProto:
    if fact.dtype is None:
        raise Undecided
    shape = None if fact.shape is None or name_of is None else [*map(name_of, fact.shape)]
    return onnx.helper.make_tensor_type_proto(fact.dtype, shape)


def _constants(given: Sequence[tuple[str, Fact]]) -> dict[str, onnx.TensorProto]:
    return {
        name: onnx.helper.make_tensor(name, fact.dtype, fact.static_shape or (), values)
        for name, fact in given
        if fact.dtype is not None and (values := fact.ints or fact.floats)
    }


def _fact(op: Operation, proto: onnx.TypeProto | None, dims_by_name: dict[str, Dim]) -> Fact:
    if proto is None or not proto.tensor_type.elem_type:
        return UNKNOWN
    dtype = ir.DataType(proto.tensor_type.elem_type)
    if not proto.tensor_type.HasField("shape"):
        return Fact(dtype)
    shape = (
        op.or_fresh(dim.dim_value if dim.HasField("dim_value") else dims_by_name.get(dim.dim_param))
        for dim in proto.tensor_type.shape.dim
    )
    return Fact(dtype, tuple(shape))
