"""Converts a model to another opset, one node at a time.

ONNX's converter sees each node alone, typed by our analysis. So weights, names and metadata never
pass through it, a false annotation cannot mislead it, and a refusal names its node.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np
import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Severity
from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.inlining import inline_functions
from onnx_mend.ir_utils.nodes import all_nodes, attribute, is_standard, subgraphs
from onnx_mend.ir_utils.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.splicing import replace_by_piece
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.opsets.schemas import definition, schema_at, type_proto

_OLDEST_OPSET = 7


@dataclass
class ConvertOpset(Pass):
    """Convert the standard operators to another opset, or name the node that prevents it."""

    name = "convert-opset"

    version: int = 18

    def __post_init__(self) -> None:
        newest = onnx.defs.onnx_opset_version()
        if not _OLDEST_OPSET <= self.version <= newest:
            raise UsageError(f"opset {self.version} is not from {_OLDEST_OPSET} to {newest}")

    def run(self, model: ir.Model, context: PassContext) -> bool:
        source = model.opset_imports.get("")
        if source is None or source == self.version:
            return False
        changed = inline_functions(model)
        context.invalidate()
        rewriter = Rewriter(model, context.analysis(model))
        changed |= self._expand_newer_operators(model, rewriter)
        pieces: dict[ir.Node, onnx.GraphProto] = {}
        for node in all_nodes(model.graph):
            try:
                if _needs_converter(node, source, self.version):
                    pieces[node] = _convert(node, rewriter.analysis, self.version)
            except CannotRewrite as reason:
                context.report(self._refusal(node, source, reason))
                return changed
        for node, piece in pieces.items():
            _substitute(node, piece, rewriter)
        rewriter.finish()
        _relabel(model, self.version)
        message = f"converted from opset {source} to {self.version}"
        context.report(Diagnostic(code="opset-converted", severity=Severity.NOTE, message=message))
        return True

    def _expand_newer_operators(self, model: ir.Model, rewriter: Rewriter) -> bool:
        """Replaces the operators that the wanted opset lacks by their definitions."""
        changed = False
        for node in list(all_nodes(model.graph)):
            if not node.domain and schema_at(node.op_type, self.version) is None:
                body = definition(node, rewriter.analysis)
                if body is not None:
                    replace_by_piece(rewriter, node, body)
                    changed = True
        # A definition may use further new operators, as Gelu's uses CastLike.
        return changed and (self._expand_newer_operators(model, rewriter) or True)

    def _refusal(self, node: ir.Node, source: int, reason: CannotRewrite) -> Diagnostic:
        return Diagnostic(
            code="opset-not-convertible",
            severity=Severity.ERROR,
            node=node.name,
            message=f"{node.op_type} cannot go from opset {source} to {self.version}: {reason}",
            hint=f"choose another opset, or export the model at opset {self.version}",
        )


def _needs_converter(node: ir.Node, source: int, target: int) -> bool:
    old, new = (None if node.domain else schema_at(node.op_type, v) for v in (source, target))
    if old is None:
        return False
    if new is None:
        raise CannotRewrite("the operator is newer than that")
    if subgraphs(node):
        if node.op_type == "Scan" and (source < 9) != (target < 9):
            raise CannotRewrite("its batch axis was removed in opset 9")
        return False  # their versions differ only in the types that they admit
    is_covered = node.op_type == "Constant" and target > source
    return old.since_version != new.since_version and not is_covered


def _convert(node: ir.Node, analysis: ShapeAnalysis, target: int) -> onnx.GraphProto:
    source = analysis.model.opset_imports[""]
    _refuse_converter_faults(node, analysis, source, target)
    alone = onnx.helper.make_model(
        _graph_of(node, analysis, with_constants=target < source),
        opset_imports=[onnx.helper.make_opsetid("", source)],
    )
    return _run_converter(alone.SerializeToString(), target)


def _refuse_converter_faults(
    node: ir.Node, analysis: ShapeAnalysis, source: int, target: int
) -> None:
    """The changes of meaning that the converter overlooks and that the checker cannot see."""
    if is_standard(node, "Softmax", "LogSoftmax") and target < 13 <= source:
        rank = analysis.fact(node.inputs[0]).rank or 0
        if attribute(node, "axis", -1) not in (-1, rank - 1):
            raise CannotRewrite("before opset 13 it cannot normalise an inner axis alone")
    if is_standard(node, "GroupNormalization") and (source < 21) != (target < 21):
        raise CannotRewrite("its scale is per group before opset 21, and per channel from then on")
    is_nearest = is_standard(node, "Resize") and attribute(node, "mode", "nearest") == "nearest"
    if is_nearest and source == 10 and min(analysis.fact(node.inputs[1]).floats or [1]) < 1:
        raise CannotRewrite("opset 10 does not say which neighbour a shrinking Resize takes")


def _graph_of(node: ir.Node, analysis: ShapeAnalysis, with_constants: bool) -> onnx.GraphProto:
    """The node alone, under names that are the same for all nodes of its kind."""
    inputs = [f"in{index}" if value else "" for index, value in enumerate(node.inputs)]
    outputs = [f"out{index}" if value.name else "" for index, value in enumerate(node.outputs)]
    graph = onnx.GraphProto(name="node")
    attributes = map(ir.serde.serialize_attribute, node.attributes.values())
    graph.node.add(op_type=node.op_type, input=inputs, output=outputs, attribute=attributes)
    for name, value in zip(inputs, node.inputs):
        if value is None:
            continue
        fact = analysis.fact(value)
        elements = fact.ints if fact.floats is None else fact.floats
        # Going down, inputs turn back into attributes. The first input is always data.
        if with_constants and name != "in0" and elements is not None and fact.dtype is not None:
            array = np.array(elements, fact.dtype.numpy()).reshape(fact.static_shape or ())
            graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        else:
            graph.input.add(name=name, type=type_proto(fact))
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs if name)
    return graph


@functools.lru_cache(maxsize=1024)
def _run_converter(model: bytes, target: int) -> onnx.GraphProto:
    """Converts and checks. Each call costs as much as for a whole model, hence the cache."""
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {"": target}
    try:
        converted = onnx.version_converter.convert_version(
            onnx.ModelProto.FromString(model), target
        )
        for node in converted.graph.node:
            onnx.checker.check_node(node, context)
        if all(value.type.tensor_type.elem_type for value in converted.graph.input):
            _check_types(converted)
    except (
        RuntimeError,
        onnx.version_converter.ConvertError,
        onnx.checker.ValidationError,
        onnx.shape_inference.InferenceError,
    ) as error:
        raise CannotRewrite(str(error).strip().splitlines()[0].rpartition("failed: ")[2]) from error
    return converted.graph


def _check_types(model: onnx.ModelProto) -> None:
    """Without shapes: from ranks alone, inference finds fault with a valid Resize."""
    for value in (*model.graph.input, *model.graph.output, *model.graph.value_info):
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
    onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)


def _substitute(node: ir.Node, proto: onnx.GraphProto, rewriter: Rewriter) -> None:
    piece = ir.serde.deserialize_graph(proto)
    heir = next((inner for inner in piece if inner.op_type == node.op_type), piece[-1])
    inputs = [
        node.inputs[int(name[2:])] if (name := value.name or "").startswith("in") else None
        for value in piece.inputs
    ]
    replace_by_piece(rewriter, node, piece, inputs)
    heir.name, heir.doc_string = node.name, node.doc_string
    heir.metadata_props.update(node.metadata_props)


def _relabel(model: ir.Model, version: int) -> None:
    model.opset_imports[""] = version
    needed = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", version)])
    model.ir_version = max(model.ir_version, needed)
    for node in all_nodes(model.graph):
        if not node.domain:
            node.version = None
