"""Asks the operators downstream whether an axis of an input is a batch."""

from __future__ import annotations

import enum
import itertools

import onnx_ir as ir

from onnx_mend.ir_utils.nodes import subgraphs
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.batching.call import RULES
from onnx_mend.passes.batching.installing import discard
from onnx_mend.passes.batching.keys import MS, key_of, names
from onnx_mend.passes.batching.operand import Layout, NoBatchedForm, Operand
from onnx_mend.passes.batching.rules.batch_operators import BatchAxes
from onnx_mend.passes.batching.scope import Scope
from onnx_mend.passes.batching.transform import new_job

MAX_FOLLOWED_NODES = 200

_WITH_BATCH_AXIS = {
    *(key for key, found in RULES.items() if isinstance(found, BatchAxes)),
    *names("BatchNormalization Conv ConvTranspose GRU InstanceNormalization LSTM MaxPool RNN"),
    *names("DynamicQuantizeLSTM GroupQueryAttention", MS),
}
_MIXING = set(names("CumSum LogSoftmax Softmax"))


class Role(enum.Enum):
    """What the first operator that tells makes of an axis."""

    BATCH = enum.auto()
    OTHER = enum.auto()
    UNKNOWN = enum.auto()


def role_of(analysis: ShapeAnalysis, value: ir.Value, axis: int) -> Role:
    """Follows the axis by batching the nodes behind it, until one takes it or works along it."""
    job = new_job(analysis, value, axis)
    followed = {value: Operand(value, analysis.fact(value), Layout(axis))}
    scope = Scope(job, followed, {})
    reached = (node for node in analysis.model.graph if not followed.keys().isdisjoint(node.inputs))
    try:
        for node in itertools.islice(reached, MAX_FOLLOWED_NODES):
            if not subgraphs(node) and (role := _step(scope, node, followed)) is not Role.UNKNOWN:
                return role
        return Role.UNKNOWN
    finally:
        discard(job.emit)


def _step(scope: Scope, node: ir.Node, followed: dict[ir.Value, Operand]) -> Role:
    inputs = [
        value and (followed.get(value) or Operand(value, scope.fact(value)))
        for value in node.inputs
    ]
    try:
        with scope.emit.collecting() as emitted:
            results = scope.apply(node, inputs, [scope.fact(value) for value in node.outputs])
    except NoBatchedForm:
        return Role.UNKNOWN
    copy = next((new for new in emitted if new.name == node.name), None)
    has_stayed = copy is not None and all(
        x.value in copy.inputs for x in inputs if x and x.is_batched
    )
    if key_of(node) in _WITH_BATCH_AXIS:
        return Role.BATCH if has_stayed else Role.OTHER
    if key_of(node) in _MIXING and not has_stayed:
        return Role.OTHER
    kept = ((old, x) for old, x in zip(node.outputs, results) if x.axis is not None)
    followed.update((old, x) for old, x in kept if x.shape[x.axis or 0] == _length(inputs))
    return Role.UNKNOWN


def _length(inputs: list[Operand | None]) -> object:
    return next(x.shape[x.axis] for x in inputs if x is not None and x.axis is not None)
