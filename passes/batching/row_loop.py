"""The Loop that runs a region on one row after the other."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.passes.batching.copying import copy_nodes
from onnx_mend.passes.batching.emitter import Emitter
from onnx_mend.passes.batching.moves import stack
from onnx_mend.passes.batching.operand import Operand
from onnx_mend.passes.batching.regions import Region

_FLAG = Fact(ir.DataType.BOOL, ())


@dataclass(frozen=True)
class RowLoop:
    """A Loop that was emitted, with the original's nodes in it, and the first that needed it."""

    loop: ir.Node
    members: Region
    cause: ir.Node
    reason: str


def emit_row_loop(
    emit: Emitter,
    region: Region,
    inputs: Mapping[ir.Value, Operand],
    outputs: Mapping[ir.Value, Operand],
) -> ir.Node:
    """Both are keyed by the original's values. The outputs are stacked, and lack a producer."""
    stacked = {old: stack(emit, x).value for old, x in inputs.items() if x.is_batched}
    row = emit.variable("row", ir.DataType.INT64, rank=0)
    going = emit.variable("going", ir.DataType.BOOL, rank=0)
    # Before opset 11 a Loop must carry something.
    carried = [emit.variable("idle", ir.DataType.BOOL, rank=0)] if emit.opset < 11 else []
    with emit.collecting():
        copies = {old: x.value for old, x in inputs.items()}
        copies |= {old: emit.add("Gather", rows, row) for old, rows in stacked.items()}
        copy_nodes(emit, region, copies)
        results = [Operand(flag, _FLAG) for flag in (going, *carried)]
        results += [Operand(copies[old], x.fact) for old, x in outputs.items()]
        body = emit.body("row", [row, going, *carried], results)
    unread = [emit.variable("idle", ir.DataType.BOOL) for _ in carried]
    loop = ir.node(
        "Loop",
        [emit.batch_scalar, *[emit.constant(True)] * (1 + len(carried))],
        {"body": body},
        outputs=[*unread, *(x.value for x in outputs.values())],
        name=emit.unique_name("mend/rows"),
    )
    return emit.insert(loop)
