"""Asks the operators downstream whether an axis of an input is a batch."""

from __future__ import annotations

import enum
import heapq
from collections.abc import Iterable, Iterator

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import subgraphs
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.batching.call import RULES
from onnx_mend.passes.batching.installing import discard
from onnx_mend.passes.batching.keys import MS, key_of, names
from onnx_mend.passes.batching.operand import Layout, NoBatchedForm, Operand
from onnx_mend.passes.batching.rules.batch_operators import BatchAxes
from onnx_mend.passes.batching.scope import Scope
from onnx_mend.passes.batching.transform import new_job
from onnx_mend.passes.inputs.interface import Axis

MAX_FOLLOWED_NODES = 200

_WITH_BATCH_AXIS = {
    *(key for key, found in RULES.items() if isinstance(found, BatchAxes)),
    *names("BatchNormalization Conv ConvTranspose GRU InstanceNormalization LSTM MaxPool RNN"),
    *names("DynamicQuantizeLSTM GroupQueryAttention", MS),
}
_MIXING = set(names("CumSum LogSoftmax Softmax"))


class AxisRole(enum.Enum):
    """What the first operator that tells makes of an axis."""

    BATCH = enum.auto()
    OTHER = enum.auto()
    UNKNOWN = enum.auto()


def roles_of(analysis: ShapeAnalysis, axes: Iterable[Axis]) -> dict[Axis, AxisRole]:
    """Follows each axis by batching the nodes behind it, until one takes it or works along it."""
    axes = list(axes)
    if not axes or not analysis.model.opset_imports.get(""):
        return dict.fromkeys(axes, AxisRole.UNKNOWN)
    job, nodes = new_job(analysis, *axes[0]), list(analysis.model.graph)
    position = {node: index for index, node in enumerate(nodes)}
    roles = {}
    for value, axis in axes:
        followed = {value: Operand(value, analysis.fact(value), Layout(axis))}
        scope, loose = Scope(job, followed, {}), set[ir.Value]()
        readers = _readers(value, followed, position)
        steps = (_step(scope, nodes[index], followed, loose) for index in readers)
        roles[value, axis] = next(
            (it for it in steps if it is not AxisRole.UNKNOWN), AxisRole.UNKNOWN
        )
    discard(job.emit)
    return roles


def _readers(
    start: ir.Value, followed: dict[ir.Value, Operand], position: dict[ir.Node, int]
) -> Iterator[int]:
    """The positions of the nodes that read followed values, in order, while those are added to."""
    pending: list[tuple[int, ir.Node]] = []
    seen: set[ir.Node] = set()
    values = [start]
    for _ in range(MAX_FOLLOWED_NODES):
        for node in (node for value in values for node in value.consumers()):
            if node in position and node not in seen and not subgraphs(node):
                seen.add(node)
                heapq.heappush(pending, (position[node], node))
        if not pending:
            return
        index, node = heapq.heappop(pending)
        yield index
        values = [value for value in node.outputs if value in followed]


def _step(
    scope: Scope, node: ir.Node, followed: dict[ir.Value, Operand], loose: set[ir.Value]
) -> AxisRole:
    """`loose` has the values in which a Reshape could as well have put the axis next door."""
    inputs = [followed.get(v, Operand(v, scope.fact(v))) if v else None for v in node.inputs]
    own = [x for x in inputs if x is not None and x.is_batched]
    try:
        with scope.emit.collecting() as emitted:
            results = scope.apply(node, inputs, [scope.fact(value) for value in node.outputs])
    except NoBatchedForm:
        return AxisRole.UNKNOWN
    copy = next((new for new in emitted if new.name == node.name), None)
    has_stayed = copy is not None and all(x.value in copy.inputs for x in own)
    is_loose = not loose.isdisjoint(node.inputs)
    if is_loose and not has_stayed and key_of(node) in _WITH_BATCH_AXIS | _MIXING:
        return AxisRole.UNKNOWN
    if key_of(node) in _WITH_BATCH_AXIS:
        return AxisRole.BATCH if has_stayed else AxisRole.OTHER
    if key_of(node) in _MIXING and not has_stayed:
        return AxisRole.OTHER
    length = own[0].shape[own[0].axis or 0]
    for old, x in zip(node.outputs, results):
        if x.axis is not None and x.fact.shape is not None and x.shape[x.axis] == length:
            followed[old] = x
            is_reshaped = key_of(node) == "Reshape" and x.shape != own[0].shape
            if is_loose or (is_reshaped and x.shape[max(x.axis - 1, 0) : x.axis + 2].count(1) > 1):
                loose.add(old)
    return AxisRole.UNKNOWN
