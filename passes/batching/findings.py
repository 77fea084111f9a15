"""What the user is told about a batch that was added, or refused."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Severity
from onnx_mend.ir_utils.nodes import all_nodes
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.batching.held import HeldBatch
from onnx_mend.passes.batching.operand import STACKED, NoBatchedForm
from onnx_mend.passes.batching.outputs import UnplacedOutput
from onnx_mend.passes.batching.scope import RaggedOutput
from onnx_mend.passes.batching.transform import Batched

_SHOWN = 4


def report(context: PassContext, model: ir.Model, batch: HeldBatch, batched: Batched) -> None:
    """The axes that were taken, the Loops, and whatever a caller might not expect."""
    own = {n: x.axis for n, x in batched.outputs.items() if x.axis is not None}
    message = (
        f"{batch.name} is {listed_axes({**batch.inputs, **own})}; each row gets its own result"
    )
    if batch.cause is not None:
        message = f"it served one row only: {message}"
    fed = [v.name or "" for v in model.graph.inputs if v.const_value is None]
    if shared := [name for name in fed if name not in batch.inputs]:
        message += f"; all rows share {_listed(shared)}"
    if batch.rule is not None:
        context.report_assumed("batch-added", batch.cause, message, batch.rule)
    else:
        _tell(context, Severity.REPAIR, "batch-added", batch.cause, message)
    for found in batched.loops:
        count = f"{found.size} nodes" if found.size > 1 else "it"
        why = f"{found.cause.op_type} has no batched form, as {found.reason}"
        message = f"{why}: the Loop {found.loop.name} runs {count} once for each row"
        _tell(context, Severity.REPAIR, "batch-loop", found.cause.name, message)
    _report_outputs(context, batch, batched)
    quantisers = [node for node in all_nodes(model.graph) if node.name in batched.quantisers]
    if quantisers:
        message = (
            f"{len(quantisers)} dynamic quantisation(s) take their range from the whole batch,"
            " as in any dynamic export, so a row's rounding depends on the other rows"
        )
        _tell(context, Severity.WARNING, "batch-quantisation", quantisers[0].name, message)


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


def _report_outputs(context: PassContext, batch: HeldBatch, batched: Batched) -> None:
    kinds: dict[str, list[str]] = defaultdict(list)
    for name, x in batched.outputs.items():
        if x.layout == STACKED:
            kinds[f"had no axis of size 1, and gains a first axis for {batch.name}"].append(name)
            assert context.held is not None
            context.held.stacked_outputs.add(name)
        elif x.axis is not None and isinstance(x.shape[x.axis], int) and not x.has_own_axis:
            outer = x.layout.outer if x.layout else 1
            order = f"[{outer}, {batch.name}, ...]" if outer > 1 else f"[{batch.name}, ...]"
            kinds[f"has the rows merged into axis {x.axis}, in the order {order}"].append(name)
    for what, names in kinds.items():
        _tell(context, Severity.WARNING, "batch-output", None, f"output {_listed(names)} {what}")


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
