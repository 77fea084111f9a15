"""A Loop with no scan outputs, and with both of its control inputs."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import (
    RANDOM,
    all_graphs,
    attribute,
    is_standard,
    optional_input,
    upstream_values,
)
from onnx_mend.ir_utils.rewriting.editing import set_input
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.rewriting.splicing import splice
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import Ops, lowering, operands
from onnx_mend.passes.lowering.loops.building import add_loop


def has_scan_outputs(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return bool(_scan_outputs(node))


def lacks_a_control(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether a Loop has no trip count or no condition."""
    return None in node.inputs[:2]


@lowering(models="body")
def carry_outputs(node: ir.Node, rewriter: Rewriter) -> None:
    """Turns the scan outputs of a Loop into carried buffers, with a row for each trip."""
    body, rows, constant = attribute(node, "body"), _scan_outputs(node), rewriter.constant
    layouts = [(rewriter.dtype(row), row_shape(node, row, rewriter)) for row in rows]
    for index, usual in enumerate((2**63 - 1, True)):
        if optional_input(node, index) is None:
            set_input(node, index, constant(usual))
    if not rows:
        return
    trips = _count_of_trips(node, rewriter)
    if trips is not node.inputs[0]:
        rewriter.set_input(node, 0, trips)
        rewriter.set_input(node, 1, constant(True))
    for dtype, shape in layouts:
        count = rewriter.add("Max", rewriter.builder.reshape(trips, [1]), constant([0]))
        size = rewriter.add("Concat", count, rewriter.builder.shape(shape), axis=0)
        zero = ir.tensor([0], dtype=dtype)
        set_input(node, len(node.inputs), rewriter.add("ConstantOfShape", size, value=zero))
    _append_to_body(body, rewriter, rows)


def _scan_outputs(node: ir.Node) -> list[ir.Value]:
    body: ir.Graph = attribute(node, "body")
    return list(body.outputs[len(body.inputs) - 1 :])


def _hands_its_condition_on(body: ir.Graph, analysis: ShapeAnalysis) -> bool:
    again = body.outputs[0]
    while is_standard(maker := again.producer(), "Identity"):
        again = operands(maker, 1)[0]
    return again is body.inputs[1] or analysis.fact(again).ints == (1,)


def _count_of_trips(node: ir.Node, rewriter: Rewriter) -> ir.Value:
    """How often a Loop that has both of its control inputs runs."""
    (trips, condition), reshape = operands(node, len(node.inputs))[:2], rewriter.builder.reshape
    if not _hands_its_condition_on(attribute(node, "body"), rewriter.analysis):
        return _counted_by_a_rehearsal(node, rewriter)
    if rewriter.fact(condition).ints == (1,):
        return trips
    return Ops(rewriter).Where(reshape(condition, []), reshape(trips, []), 0)


def _counted_by_a_rehearsal(node: ir.Node, rewriter: Rewriter) -> ir.Value:
    """Runs the Loop once before, with only the states that its condition depends on."""
    trips, condition, *starts = operands(node, len(node.inputs))
    body: ir.Graph = attribute(node, "body")
    needed, kept = _needed_for(body.outputs[0], body), []
    while more := [at for at, it in enumerate(body.inputs[2:]) if it in needed and at not in kept]:
        kept += more
        needed = needed.union(*(_needed_for(body.outputs[1 + at], body) for at in more))
    if any(is_standard(value.producer(), *RANDOM) for value in needed):
        raise CannotRewrite("its number of trips depends on chance")
    if any(
        rewriter.fact(body.inputs[2 + at]).shape != rewriter.fact(starts[at]).shape for at in kept
    ):
        raise CannotRewrite("its number of trips depends on a value that changes its shape")
    op, goes_on = Ops(rewriter), []

    def step(trip: ir.Value, count: ir.Value, *states: ir.Value) -> list[ir.Value]:
        given = dict(enumerate(starts)) | dict(zip(kept, states))
        piece = body.clone(allow_outer_scope_values=True)
        again, *results = splice(rewriter, piece, [trip, rewriter.constant(True), *given.values()])
        goes_on.append(rewriter.builder.reshape(again, []))
        rewriter.release(results)
        return [op.Add(count, 1), *(op.Identity(results[at]) for at in kept)]

    first = [rewriter.constant(0), *(starts[at] for at in kept)]
    most = op.Where(rewriter.builder.reshape(condition, []), rewriter.builder.reshape(trips, []), 0)
    return add_loop(rewriter, node, most, first, step, lambda *_: goes_on[0])[0]


def _needed_for(value: ir.Value, body: ir.Graph) -> set[ir.Value]:
    maker = value.producer()
    return {it for it in (value, *(upstream_values(maker) if maker else ())) if it.graph is body}


def row_shape(loop: ir.Node, row: ir.Value, rewriter: Rewriter) -> tuple[Dim, ...]:
    """The shape of a value in a Loop's body, if it is the same on every trip."""
    shape, inside = rewriter.fact(row).shape, all_graphs(attribute(loop, "body"))
    sources = (
        rewriter.analysis.sources.get(dims.symbol(it)) for it in dims.symbols_of(*shape or ())
    )
    varies = any(source[0].graph in inside for source in filter(None, sources))
    if shape is None or varies or not all(map(rewriter.builder.can_build, shape)):
        raise CannotRewrite(f"the shape of {row.name!r} is not known before the Loop")
    return shape


def _append_to_body(body: ir.Graph, rewriter: Rewriter, rows: list[ir.Value]) -> None:
    """Makes the body write each row into a buffer that it carries."""
    # The editor inserts before a node, and the body may have none. A Loop reads as a counted one
    # only if an Identity hands the condition on, so that serves as the last node.
    last = rewriter.make_node("Identity", [body.inputs[1]], "Identity")
    body.append(last)
    rewriter.release([body.outputs[0]])
    body.outputs[0] = last.outputs[0]
    rewriter.before(last)
    for index, row in enumerate(rows, len(body.outputs) - len(rows)):
        buffer = ir.Value(name=rewriter.unique_name(f"{row.name}/rows"))
        buffer.dtype = rewriter.dtype(row)
        body.inputs.append(buffer)
        trip = rewriter.builder.reshape(body.inputs[0], [1, 1])
        body.outputs[index] = rewriter.add("ScatterND", buffer, trip, rewriter.unsqueeze(row, 0))
