"""What the user is told about a batch that was added, or refused."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Severity
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.batching.held import HeldBatch
from onnx_mend.passes.batching.operand import STACKED, NoBatchedForm, Operand
from onnx_mend.passes.batching.outputs import UnplacedOutput
from onnx_mend.passes.batching.ragged import RaggedOutput
from onnx_mend.passes.batching.transform import Batched

_SHOWN = 4


def report(context: PassContext, model: ir.Model, batch: HeldBatch, batched: Batched) -> None:
    """The axes that were taken, the Loops, and whatever a caller might not expect."""
    own = {n: x.axis for n, x in batched.outputs.items() if x.axis is not None}
    quantisers = _quantisers(batched)
    promise = (
        "the rows share the range of quantisation" if quantisers else "each row gets its own result"
    )
    message = f"{batch.name} is {listed_axes({**batch.inputs, **own})}; {promise}"
    if batch.cause is not None:
        message = f"it worked for one row only: {message}"
    fed = [v.name or "" for v in model.graph.inputs if v.const_value is None]
    if shared := [name for name in fed if name not in batch.inputs]:
        message += f"; all rows share {_listed(shared)}"
    if batch.rule is not None:
        context.report_assumed("batch-added", batch.cause, message, batch.rule)
    else:
        _tell(context, Severity.REPAIR, "batch-added", batch.cause, message)
    for found in batched.loops:
        count = f"{len(found.members)} nodes" if len(found.members) > 1 else "it"
        why = f"{found.cause.op_type} has no batched form, as {found.reason}"
        message = f"{why}: the Loop {found.loop.name} runs {count} once for each row"
        _tell(context, Severity.REPAIR, "batch-loop", found.cause.name, message)
        for node in (it for it in found.members if it.name in context.request.explain):
            message = f"it runs once for each row, because of {found.cause.name}"
            _tell(context, Severity.NOTE, "explanation", node.name, message)
    for node, rule in batched.mixing.items():
        message = f"this {node.op_type} works across {batch.name} -> on each row alone"
        context.report_assumed("batch-reduced", node.name, message, rule, ["across all rows"])
    _report_outputs(context, model, batch, batched)
    _report_quantisers(context, quantisers)
    for node, results in batched.results.items():
        if node.name in context.request.explain:
            places = "; ".join(
                f"{v.name} {_place(x, batch.name)}" for v, x in zip(node.outputs, results)
            )
            _tell(context, Severity.NOTE, "explanation", node.name, places)


def refuse(context: PassContext, batch: HeldBatch, reason: NoBatchedForm) -> None:
    """Names the output whose rows cannot be stacked."""
    node, hint = None, None
    if isinstance(reason, RaggedOutput):
        node = reason.cause.name
        message = f"output {reason.output.name!r} has another shape for each row"
        hint = "pad it to a fixed size in the source, or cut the model before this node"
    elif isinstance(reason, UnplacedOutput):
        message = f"output {reason.output.name!r} has no place for {batch.name}: {reason}"
        hint = "give the inputs' batch axes one name" if batch.is_second else None
    else:
        message = str(reason)
    context.refuse("rows-not-stackable", node, f"{message}, so its rows cannot be stacked", hint)


def _report_outputs(
    context: PassContext, model: ir.Model, batch: HeldBatch, batched: Batched
) -> None:
    """Those that had no axis of size 1 for the batch."""
    places: dict[str, list[str]] = defaultdict(list)
    declared = {value.name: list(map(str, value.shape or ())) for value in model.graph.outputs}
    for name, x in batched.outputs.items():
        is_merged = x.axis is not None and not x.has_own_axis and batch.name not in declared[name]
        if is_merged or x.layout == STACKED:
            places[_place(x, batch.name)].append(name)
    for place, names in places.items():
        _tell(context, Severity.WARNING, "batch-output", None, f"output {_listed(names)} {place}")


def _quantisers(batched: Batched) -> list[ir.Node]:
    return [
        node
        for node, results in batched.results.items()
        if node.op_type.startswith("DynamicQuantize") and results[0].is_batched
    ]


def _report_quantisers(context: PassContext, quantisers: Sequence[ir.Node]) -> None:
    if quantisers:
        message = (
            f"dynamic quantisation ({len(quantisers)} in all) takes its range from the whole batch,"
            " as in any dynamic export, so a row's rounding depends on the other rows"
        )
        _tell(context, Severity.WARNING, "batch-quantisation", quantisers[0].name, message)


def _place(x: Operand, name: str) -> str:
    if x.layout is None:
        return "is the same for all rows"
    if x.axis is None:
        return f"gains a first axis for {name}"
    if x.fact.shape is None or x.has_own_axis:
        return f"has {name} in axis {x.axis}"
    outer = f"{x.layout.outer}, " if x.layout.outer > 1 else ""
    return f"has the rows merged into axis {x.axis}, in the order [{outer}{name}, ...]"


def listed_axes(axes: Mapping[str, int]) -> str:
    """As in "axis 0 of x, y and axis 1 of h"."""
    names: dict[int, list[str]] = defaultdict(list)
    for name, axis in axes.items():
        names[axis].append(name)
    return " and ".join(f"axis {axis} of {_listed(it)}" for axis, it in sorted(names.items()))


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else ""
    return ", ".join(names[:_SHOWN]) + more


def _tell(
    context: PassContext, severity: Severity, code: str, node: str | None, message: str
) -> None:
    grade = Grade.FORCED if severity is Severity.REPAIR else None
    context.report(
        Diagnostic(code=code, severity=severity, grade=grade, node=node, message=message)
    )
