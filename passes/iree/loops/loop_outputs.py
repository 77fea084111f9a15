"""IREE rejects a Loop that has scan outputs, and needs both of a Loop's control inputs."""

from __future__ import annotations

from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute, is_standard
from onnx_mend.ir_utils.rewriting.editing import set_input
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.iree.workaround import Workaround


@dataclass
class CarryLoopOutputs(Workaround):
    """Turn the scan outputs of a counted Loop into carried buffers (IREE 3.14)."""

    name = "iree-carry-loop-outputs"
    needed_by = "3.14"
    code = "iree-loop"
    is_rejected = True

    def problem(self, node: ir.Node, analysis: ShapeAnalysis) -> str | None:
        if not is_standard(node, "Loop"):
            return None
        if _scan_outputs(node):
            return "IREE rejects a Loop with scan outputs"
        if None in node.inputs[:2]:
            return "IREE rejects a Loop without a trip count or a condition"
        return None

    def rewrite(self, node: ir.Node, rewriter: Rewriter) -> None:
        body, rows = attribute(node, "body"), _scan_outputs(node)
        trips, condition = node.inputs[:2]
        if rows and (trips is None or not _runs_to_its_count(node, rewriter.analysis)):
            raise CannotRewrite("its number of trips depends on a condition")
        layouts = [(rewriter.dtype(row), _row_shape(row, rewriter)) for row in rows]
        constant = rewriter.constant
        if condition is None:
            set_input(node, 1, constant(True))
        if trips is None:
            set_input(node, 0, constant(2**63 - 1))
            return
        for dtype, shape in layouts:
            count = rewriter.add("Max", rewriter.builder.reshape(trips, [1]), constant([0]))
            size = rewriter.add("Concat", count, rewriter.builder.shape(shape), axis=0)
            zero = ir.tensor([0], dtype=dtype)
            set_input(node, len(node.inputs), rewriter.add("ConstantOfShape", size, value=zero))
        _append_to_body(body, rewriter, rows)


def _scan_outputs(node: ir.Node) -> list[ir.Value]:
    body: ir.Graph = attribute(node, "body")
    return list(body.outputs[len(body.inputs) - 1 :])


def _runs_to_its_count(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    body, condition = attribute(node, "body"), node.inputs[1]
    if condition is not None and analysis.fact(condition).ints != (1,):
        return False
    again = body.outputs[0]
    while is_standard(again.producer(), "Identity"):
        again = again.producer().inputs[0]
    return again is body.inputs[1] or analysis.fact(again).ints == (1,)


def _row_shape(row: ir.Value, rewriter: Rewriter) -> tuple[Dim, ...]:
    shape = rewriter.analysis.fact(row).shape
    if shape is None or not all(map(rewriter.builder.can_build, shape)):
        raise CannotRewrite(f"the shape of {row.name!r} is not known before the Loop")
    return shape


def _append_to_body(body: ir.Graph, rewriter: Rewriter, rows: list[ir.Value]) -> None:
    """Makes the body write each row into a buffer that it carries."""
    # The editor inserts before a node, and the body may have none. IREE takes a Loop for a counted
    # one only if an Identity hands the condition on, so that serves as the last node.
    last = rewriter.make_node("Identity", [body.inputs[1]], "Identity")
    body.append(last)
    body.outputs[0] = last.outputs[0]
    rewriter.before(last)
    for index, row in enumerate(rows, len(body.outputs) - len(rows)):
        buffer = ir.Value(name=rewriter.unique_name(f"{row.name}/rows"))
        buffer.dtype = rewriter.dtype(row)
        body.inputs.append(buffer)
        trip = rewriter.builder.reshape(body.inputs[0], [1, 1])
        body.outputs[index] = rewriter.add("ScatterND", buffer, trip, rewriter.unsqueeze(row, 0))
