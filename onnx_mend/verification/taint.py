"""Finds the outputs that a check cannot judge, from the operators that lie upstream of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import RANDOM, optional_input, subgraphs, typed_attribute
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis

MAY_BE_RANDOM = RANDOM | {"Dropout"}
RANKING = ("TopK", "NonMaxSuppression")
_SHAPE_ONLY = ("Shape", "Size")
_LOW_PRECISION = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16)
_NORMALISERS = {"Softmax": -1, "LogSoftmax": -1, "Hardmax": -1, "LpNormalization": -1, "TopK": -1}
_SLIDING = ("Conv", "Pool", "InstanceNormalization", "GroupNormalization", "Resize", "STFT")


def downstream(model: ir.Model, is_source: Callable[[ir.Node], bool]) -> dict[str, ir.Node]:
    """For each output whose values depend on a source node, one such node."""
    source_of: dict[ir.Value | None, ir.Node] = {}
    for node in model.graph:
        for inner in _with_bodies(node, model, set()):
            reads = () if inner.op_type in _SHAPE_ONLY else inner.inputs
            inherited = next(filter(None, map(source_of.get, reads)), None)
            if (source := inherited or (inner if is_source(inner) else None)) is not None:
                source_of.update(dict.fromkeys(node.outputs, source))
                break
    return {v.name or "": source_of[v] for v in model.graph.outputs if v in source_of}


def reached_from(model: ir.Model, values: Iterable[ir.Value]) -> set[ir.Value | None]:
    """The values of the main graph whose contents, not just their shapes, depend on these."""
    reached: set[ir.Value | None] = set(values)
    for node in model.graph:
        for inner in _with_bodies(node, model, set()):
            if inner.op_type not in _SHAPE_ONLY and not reached.isdisjoint(inner.inputs):
                reached.update(node.outputs)
    return reached


def random_outputs(model: ir.Model, analysis: ShapeAnalysis) -> dict[str, str]:
    """The outputs that change from run to run, each with the reason."""
    sources = downstream(model, lambda node: _is_random(node, analysis))
    return {name: f"{describe_node(node)} is random" for name, node in sources.items()}


def scaled_outputs(model: ir.Model) -> dict[str, str]:
    """The outputs behind a quantiser whose scale follows other rows and padding too, and why."""
    sources = downstream(model, lambda node: node.op_type.startswith("DynamicQuantize"))
    reason = "takes its scale from the whole input"
    return {name: f"{describe_node(node)} {reason}" for name, node in sources.items()}


def describe_node(node: ir.Node) -> str:
    """A node as messages name it."""
    return f"{node.op_type} {node.name}" if node.name else node.op_type


def squeezes_freely(node: ir.Node) -> bool:
    """Whether a node drops whichever dims happen to be 1."""
    has_axes = "axes" in node.attributes or optional_input(node, 1) is not None
    return node.op_type == "Squeeze" and not has_axes


def ranks(node: ir.Node) -> bool:
    """Whether a node puts entries in the order of their scores."""
    return node.op_type in RANKING


def _is_random(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether two runs of a node differ."""
    if node.op_type == "Dropout":
        training = optional_input(node, 2)
        return training is not None and analysis.fact(training).ints != (0,)
    return node.op_type in RANDOM and node.domain == ""


def rounds_coarsely(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether a node can turn an error in the last bit into a whole step."""
    return quantises(node) or any(analysis.fact(it).dtype in _LOW_PRECISION for it in node.outputs)


def quantises(node: ir.Node) -> bool:
    """Whether a node rounds its data to a few bits."""
    if node.op_type == "MatMulNBits":
        return typed_attribute(node, "accuracy_level", 0) > 1
    return node.op_type.startswith(("Quantize", "DynamicQuantize", "QLinear"))


def mixes_rows(node: ir.Node, analysis: ShapeAnalysis, batch: str) -> bool:
    """Whether a node works across an axis that is the batch and nothing else, as it was told to."""
    if node.op_type == "BatchNormalization":
        return bool(typed_attribute(node, "training_mode", 0))
    return dims.symbol(batch) in _crossed_dims(node, analysis)


def sees_padding(node: ir.Node, analysis: ShapeAnalysis, length: str) -> bool:
    """Whether a node that takes no mask averages or slides along the padded dim."""
    shape = analysis.fact(optional_input(node, 0)).shape or ()
    if any(word in node.op_type for word in _SLIDING):
        return length in dims.symbols_of(*shape[2:])
    if node.op_type in ("LSTM", "GRU", "RNN"):
        backwards = typed_attribute(node, "direction", "forward") != "forward"
        return backwards and optional_input(node, 4) is None
    averages = node.op_type in ("ReduceMean", "DFT")
    return averages and length in dims.symbols_of(*_crossed_dims(node, analysis))


def _crossed_dims(node: ir.Node, analysis: ShapeAnalysis) -> list[Dim]:
    """The dims along which a reduction, a softmax or a scan combines elements."""
    if not (shape := analysis.fact(optional_input(node, 0)).shape):
        return []
    if node.op_type.startswith(("Reduce", "ArgM")):
        kept = analysis.fact(node.outputs[0]).shape
        return [] if kept is None else [it for it in shape if shape.count(it) > kept.count(it)]
    axes: tuple[int, ...] = ()
    if node.op_type in _NORMALISERS:
        axes = (typed_attribute(node, "axis", _NORMALISERS[node.op_type]),)
    elif node.op_type == "CumSum":
        axes = analysis.fact(optional_input(node, 1)).ints or ()
    elif node.op_type == "DFT":
        return list(shape[1:])
    return [shape[axis] for axis in axes if -len(shape) <= axis < len(shape)]


def _with_bodies(node: ir.Node, model: ir.Model, seen: set[ir.Function]) -> list[ir.Node]:
    """A node, and every node of the subgraphs and the function that it runs."""
    bodies: list[ir.Graph | ir.Function] = [*subgraphs(node)]
    function = model.functions.get(node.op_identifier()) if model.functions else None
    if function is not None and function not in seen:
        seen.add(function)
        bodies.append(function)
    found = [node]
    for body in bodies:
        found += [it for inner in body for it in _with_bodies(inner, model, seen)]
    return found
