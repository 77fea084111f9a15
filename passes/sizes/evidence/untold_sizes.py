"""Literals that cannot be judged, as a relabelled model no longer shows a size at export."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Set

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.graph.nodes import all_nodes, constant_tensor, is_standard, live_nodes
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.operation import Operation, Undecided
from onnx_mend.passes.sizes.constants.number_signs import is_usual
from onnx_mend.passes.sizes.evidence.exporters import is_from_jax, is_from_tensorflow
from onnx_mend.passes.sizes.evidence.parameters import is_parameter
from onnx_mend.passes.sizes.evidence.pins import is_pin, pinned_names
from onnx_mend.passes.sizes.generators.content import MASK_FILL
from onnx_mend.passes.sizes.generators.numbers import MOST_SIDES, is_everyday
from onnx_mend.passes.sizes.operand_roles import ELEMENTWISE
from onnx_mend.passes.sizes.slots import ENDLESS, PLACES, operand_named
from onnx_mend.passes.sizes.thresholds import LARGEST_EPSILON


def open_literals(analysis: ShapeAnalysis, untold: Set[str]) -> Iterator[tuple[ir.Node, float]]:
    """Each number that may have been computed from one of these dims, with its node."""
    graph, opset = analysis.model.graph, analysis.model.opset_imports.get("", 1)
    live = live_nodes(graph)
    for pin in analysis.constraints:
        if pin.node in live and is_pin(pin, analysis) and pinned_names([pin]) & untold:
            yield from ((pin.node, it) for it in (pin.left, pin.right) if isinstance(it, int))
    for node in (it for it in all_nodes(graph) if it in live and it not in analysis.malformed):
        op = Operation(analysis, node, [analysis.fact(it) for it in node.inputs], opset)
        with contextlib.suppress(Undecided):
            yield from ((node, it) for it in (*_numbers(op), *_sizes(analysis, op, untold)))
            if node.inputs and dims.symbols_of(*op.shape(0)) & untold:
                yield from ((node, it) for it in _from_a_remainder(analysis.model, op))


def _numbers(op: Operation) -> Iterator[float]:
    """Any operand of arithmetic may be a count, even where no tensor has the dim any more."""
    is_of_shapes = all(fact.dims is not None for fact in op.inputs)
    if is_of_shapes or not is_standard(op.node, *ELEMENTWISE):
        return
    for value, fact in zip(op.node.inputs, op.inputs):
        is_list = fact.static_shape is not None and math.prod(fact.static_shape) <= MOST_SIDES
        if value is None or not is_list or is_parameter(value):
            continue
        tensor = constant_tensor(value)
        entries = fact.elements or () if tensor is None else tensor.numpy().ravel().tolist()
        for number in (it for it in entries if isinstance(it, int | float) and math.isfinite(it)):
            is_extreme = abs(number) < LARGEST_EPSILON or not -MASK_FILL < number < ENDLESS
            if not (is_extreme or is_everyday(number) or is_usual(number)):
                yield number


def _sizes(analysis: ShapeAnalysis, op: Operation, untold: Set[str]) -> Iterator[int]:
    """A Reshape may repeat the static dims of its input."""
    node = op.node
    kept = op.shape(0) if is_standard(node, "Reshape") else ()
    for place in () if node.domain else PLACES.get(node.op_type, ()):
        operand = operand_named(node, place.name, op.version)
        written = analysis.fact(operand).elements if operand else op.attribute(place.name)
        if place.name == "indices" and operand and (tensor := constant_tensor(operand)) is not None:
            written = [abs(tensor.numpy()).max(initial=0).item()]
        entries = [written] if isinstance(written, int) else list(written or ())
        if entries and not place.stays_by(op):
            for entry, length in zip(entries, place.along(op, len(entries))):
                is_open = dims.symbols_of(length) & untold and entry not in kept
                if is_open and isinstance(entry, int) and 1 < abs(entry) < ENDLESS:
                    yield entry


def _from_a_remainder(model: ir.Model, op: Operation) -> Iterator[float]:
    """SAME's pads follow the size before a stride, and TensorFlow's scales follow it too."""
    node, knew_sizes = op.node, is_from_tensorflow(model) or is_from_jax(model)
    is_strided = max(op.attribute("strides", [1])) > 1
    pads = op.int_list("pads", 1) or () if is_standard(node, "Pad") else op.attribute("pads", ())
    is_uneven = any(back == front + 1 for front, back in zip(pads, pads[len(pads) // 2 :]))
    if pads and (is_uneven or (knew_sizes and is_strided)):
        yield max(pads)
    if knew_sizes and is_standard(node, "Resize"):
        yield from (it for it in op.input(2).floats or () if it != 1)
