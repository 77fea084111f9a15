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

_STRING = ir.DataType.STRING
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
    texts = {old for old, x in {**inputs, **outputs}.items() if _is_text(old, x)}
    # onnxruntime's Gather copies whole strings only along the last axis.
    for old in (it for it in stacked if it in texts):
        stacked[old] = emit.move_axis(stacked[old], inputs[old].rank + 1, 0, inputs[old].rank)
    row = emit.variable("row", ir.DataType.INT64, rank=0)
    going = emit.variable("going", ir.DataType.BOOL, rank=0)
    # Before opset 11 a Loop must carry something.
    idle = [emit.variable("idle", ir.DataType.BOOL, rank=0)] if emit.opset < 11 else []
    # Its Loop loses scanned strings, so they are carried, and only their shapes are scanned.
    gathered = {old: emit.variable("texts", _STRING, rank=1) for old in outputs if old in texts}
    with emit.collecting():
        copies = {old: x.value for old, x in inputs.items()}
        for old, rows in stacked.items():
            axis = {"axis": inputs[old].rank} if old in texts else {}
            copies[old] = emit.add("Gather", rows, row, **axis)
        copy_nodes(emit, region, copies)
        results = [Operand(flag, _FLAG) for flag in (going, *idle)]
        results += [_appended(emit, so_far, copies[old]) for old, so_far in gathered.items()]
        results += [
            _blank(emit, copies[old]) if old in texts else Operand(copies[old], x.fact)
            for old, x in outputs.items()
        ]
        body = emit.body("row", [row, going, *idle, *gathered.values()], results)
    flat = {old: emit.variable("texts", _STRING) for old in gathered}
    scanned = {
        old: emit.variable("blank", ir.DataType.FLOAT) if old in texts else x.value
        for old, x in outputs.items()
    }
    initial = [emit.constant(True) for _ in (going, *idle)] + [_no_texts(emit) for _ in flat]
    unread = [emit.variable("idle", ir.DataType.BOOL) for _ in idle]
    loop = ir.node(
        "Loop",
        [emit.batch_scalar, *initial],
        {"body": body},
        outputs=[*unread, *flat.values(), *scanned.values()],
        name=emit.unique_name("mend/rows"),
    )
    emit.insert(loop)
    for old, strings in flat.items():
        operands, name = [strings, emit.add("Shape", scanned[old])], emit.unique_name("mend/texts")
        exact = {"allowzero": 1} if emit.opset >= 14 else {}
        emit.insert(ir.node("Reshape", operands, exact, outputs=[outputs[old].value], name=name))
    return loop


def _is_text(old: ir.Value, x: Operand) -> bool:
    return (x.fact.dtype or old.dtype) == _STRING


def _no_texts(emit: Emitter) -> ir.Value:
    return emit.add("Constant", value=ir.StringTensor([], shape=ir.Shape([0])))


def _appended(emit: Emitter, so_far: ir.Value, strings: ir.Value) -> Operand:
    return Operand(emit.add("Concat", so_far, emit.reshape(strings, [-1]), axis=0), Fact(_STRING))


def _blank(emit: Emitter, like: ir.Value) -> Operand:
    zeros = emit.add("Expand", emit.constant(0, "float32"), emit.add("Shape", like))
    return Operand(zeros, Fact(ir.DataType.FLOAT))
