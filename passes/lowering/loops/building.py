"""Builds a Loop from a function that builds one trip."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.facts import Fact

MAY_RUN_ON = "onnx_mend.may_run_on"
"""In the metadata of a Loop whose condition only saves time."""


def add_loop(
    rewriter: Rewriter,
    node: ir.Node,
    trips: Dim | ir.Value,
    starts: Sequence[ir.Value],
    step: Callable[..., Sequence[ir.Value]],
    goes_on: Callable[..., ir.Value] | None = None,
) -> Sequence[ir.Value]:
    """Inserts a Loop before `node`, and returns its outputs.

    `step(trip, *states)` gives the next states, of the same shapes, and then any scan outputs.
    `goes_on(*states)` can end the Loop early, where further trips would change no result.
    """
    count = trips if isinstance(trips, ir.Value) else rewriter.builder.scalar(trips)
    inputs = [count, rewriter.constant(True), *starts]
    formals = [
        ir.Value(name=rewriter.unique_name(f"{node.name}/{role}"))
        for role in ("trip", "go", *["state"] * len(starts))
    ]
    for control, dtype in zip(formals, (ir.DataType.INT64, ir.DataType.BOOL)):
        control.dtype, control.shape = dtype, ir.Shape([])
    for formal, given in zip(formals, inputs):
        fact = rewriter.fact(given)
        rewriter.analysis.record(formal, Fact(fact.dtype, fact.shape))
    again = rewriter.make_node("Identity", [formals[1]], "Identity")
    body = ir.Graph(formals, again.outputs, nodes=[again], name="step")
    loop = rewriter.insert(rewriter.make_node("Loop", inputs, "Loop", 0, body=body))
    rewriter.before(again)
    results = step(formals[0], *formals[2:])
    body.outputs.extend(results)
    if goes_on is not None:
        again.replace_input_with(0, goes_on(*results[: len(starts)]))
        loop.metadata_props[MAY_RUN_ON] = "true"
    loop.resize_outputs(len(results))
    for index, value in enumerate(loop.outputs):
        value.name = rewriter.unique_name(f"{loop.name}:{index}")
    rewriter.before(node)
    return loop.outputs
