"""The changes that give a graph its solved types: what they are, and how they are made."""

from __future__ import annotations

from dataclasses import dataclass, field

import onnx_ir as ir
from onnx_ir import DataType

from onnx_mend.ir_utils.graph.nodes import constant_tensor
from onnx_mend.ir_utils.rewriting.editing import NAME_PREFIX, prune, set_input
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.malformed.types import lattice
from onnx_mend.passes.malformed.types.promotion import Promotion, fill_of
from onnx_mend.passes.malformed.types.ties import Tie, Use, declared_type


@dataclass
class Conversion:
    """A value that some of its readers need in another type."""

    value: ir.Value
    source: DataType
    target: DataType
    uses: list[Use] = field(default_factory=list)

    @property
    def tensor(self) -> ir.TensorProtocol | None:
        return constant_tensor(self.value)

    @property
    def reader(self) -> ir.Node | None:
        """The first node that needs it. None if only graphs return it."""
        return next((owner for _, owner, _ in self.uses if isinstance(owner, ir.Node)), None)


def conversions(promotion: Promotion, types: dict[Tie, DataType]) -> list[Conversion]:
    """In the order of their first readers."""
    found: dict[tuple[ir.Value, DataType], Conversion] = {}
    for tie, target in types.items():
        for use in tie.uses:
            producer = promotion.producers.get(value := use[0])
            if producer is not None and (source := types.get(producer, target)) != target:
                found.setdefault((value, target), Conversion(value, source, target)).uses.append(
                    use
                )
    return list(found.values())


def retype_node(node: ir.Node, dtype: DataType) -> None:
    """Sets the attribute that chooses the type of the node's output."""
    if node.op_type == "ConstantOfShape":
        node.attributes["value"] = ir.AttrTensor("value", _tensor(fill_of(node), dtype))
    else:
        name = "to" if node.op_type == "Cast" else "dtype"
        node.attributes[name] = ir.AttrInt64(name, int(dtype))


def retype_constant(value: ir.Value, tensor: ir.TensorProtocol, dtype: DataType) -> None:
    """Converts an initializer or a Constant node for all its readers."""
    result = _tensor(tensor, dtype)
    if (node := value.producer()) is None:
        value.const_value = result
    else:
        node.attributes.clear()
        node.attributes["value"], value.const_value = ir.AttrTensor("value", result), None
    annotate(value, dtype)


def annotate(value: ir.Value, dtype: DataType) -> None:
    """Corrects the element type in an annotation, if there is one."""
    if declared_type(value) not in (None, dtype):
        value.type = _with_elements(value.type, dtype)


def convert(conversion: Conversion, rewriter: Rewriter) -> None:
    """Gives the readers a converted constant, or the result of a Cast."""
    value, target, tensor = conversion.value, conversion.target, conversion.tensor
    readers = [(owner, at) for _, owner, at in conversion.uses if isinstance(owner, ir.Node)]
    for _, owner, index in conversion.uses:
        if isinstance(owner, ir.Graph):
            _convert_output(owner, index, target, rewriter)
    if not readers:
        return
    if tensor is None:
        new = _cast_once(value, target, rewriter)
    elif len(readers) == len(conversion.uses) == len(value.uses()) and not value.is_graph_output():
        return retype_constant(value, tensor, target)
    else:
        new = rewriter.constant(lattice.converted(tensor, target))
    for node, index in readers:
        node.replace_input_with(index, new)
    prune(value)


def floor_remainder(node: ir.Node, dtype: DataType, rewriter: Rewriter) -> None:
    """Keeps the meaning of a Mod that has come to compute in floats: the divisor gives the sign."""
    dividend, divisor = node.inputs
    rewriter.before(node)
    rest = rewriter.add("Mod", dividend, divisor, fmod=1)
    signed = rewriter.add("Mul", rest, rewriter.add("Sign", divisor))
    is_opposite = rewriter.add("Less", signed, rewriter.constant(0, dtype.numpy()))
    operands = is_opposite, rewriter.add("Add", rest, divisor), rest
    node.op_type = "Where"
    node.attributes.clear()
    for index, value in enumerate(operands):
        set_input(node, index, value)


def _cast_once(value: ir.Value, dtype: DataType, rewriter: Rewriter) -> ir.Value:
    """Right where the value is defined, so that it serves every reader."""
    cast = rewriter.make_node("Cast", [value], "Cast", to=int(dtype))
    if (producer := value.producer()) is not None:
        producer.append(cast)
    elif value.graph is not None:
        value.graph[0].prepend(cast)
    return cast.outputs[0]


def _convert_output(graph: ir.Graph, index: int, dtype: DataType, rewriter: Rewriter) -> None:
    old = graph.outputs[index]
    cast = rewriter.make_node("Cast", [old], "Cast", to=int(dtype))
    graph.append(cast)
    new = graph.outputs[index] = cast.outputs[0]
    new.type, new.shape, new.doc_string = ir.TensorType(dtype), old.shape, old.doc_string
    new.metadata_props.update(old.metadata_props)
    if graph is rewriter.graph:
        name, old.name = old.name, rewriter.unique_name(f"{NAME_PREFIX}/uncast/{old.name}")
        new.name = name


def _tensor(tensor: ir.TensorProtocol, dtype: DataType) -> ir.TensorProtocol:
    return ir.Tensor(lattice.converted(tensor, dtype), dtype, name=tensor.name)


def _with_elements(declared: ir.TypeProtocol | None, dtype: DataType) -> ir.TypeProtocol:
    """A new type: the old one may be shared."""
    if isinstance(declared, ir.SequenceType | ir.OptionalType):
        return type(declared)(_with_elements(declared.elem_type, dtype))
    return ir.TensorType(dtype, denotation=None if declared is None else declared.denotation)
