"""The nodes that would join the rows if the source were run on a batch. For one row they cannot."""

from __future__ import annotations

import contextlib
from collections.abc import Collection

from onnx_mend.passes.batching.call import Call
from onnx_mend.passes.batching.keys import key_of, names
from onnx_mend.passes.batching.operand import NoBatchedForm
from onnx_mend.passes.batching.rules.along_axes import axes_of_one_axis, reduced_axes
from onnx_mend.passes.batching.size_operands import REDUCTIONS
from onnx_mend.passes.rules.batching import ROWS_STAY_APART, UNIT_AXIS_STAYS
from onnx_mend.passes.rules.rule import Rule

_ALONG_AXIS = names("Hardmax LogSoftmax Softmax LpNormalization TopK")
_FROM_AXIS_ON = names("LayerNormalization RMSNormalization SimplifiedLayerNormalization")
_LOSSES = names("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")


def rule_for_mixing(call: Call) -> Rule | None:
    """The assumption that it takes to give each row its own result at this node."""
    x = call.get(0)
    if x is None or x.axis is None:
        return None
    with contextlib.suppress(NoBatchedForm):
        if x.axis in (axes := _joined_axes(call)):
            # Along the batch alone the node does nothing for one row: it was written for many.
            is_idle = x.has_own_axis and all(x.shape[axis] == 1 for axis in axes)
            return UNIT_AXIS_STAYS if is_idle and len(axes) < x.rank else ROWS_STAY_APART
        if _contracts_rows(call):
            return ROWS_STAY_APART
    return None


def _joined_axes(call: Call) -> Collection[int]:
    key, rank = key_of(call.node), call[0].rank
    if key in REDUCTIONS:
        return reduced_axes(call) or ()
    if key in _ALONG_AXIS:
        return axes_of_one_axis(call, -1)
    if key in _FROM_AXIS_ON:
        return range(rank)[call.attribute("axis", -1) :]
    if key in ("ArgMax", "ArgMin"):
        return [call.attribute("axis", 0) % rank]
    if key in ("CumSum", "CumProd"):
        return [axis % rank for axis in call.ints("axis", 1) or ()]
    if key == "MeanVarianceNormalization":
        return [axis % rank for axis in call.attribute("axes", (0, 2, 3))]
    if key == "BatchNormalization" and (call.attribute("training_mode") or call.gives(1)):
        return [0, *range(2, rank)]
    return range(rank) if key in _LOSSES and call.attribute("reduction") != "none" else ()


def _contracts_rows(call: Call) -> bool:
    """As `x.T @ x` does."""
    key = key_of(call.node)
    if key == "Einsum":
        left, arrow, result = call.attribute("equation").replace(" ", "").partition("->")
        terms = [(term, x.axis) for term, x in zip(left.split(","), call.inputs) if x]
        letters = {term[axis] for term, axis in terms if axis is not None and "." not in term}
        return any(it not in result if arrow else left.count(it) > 1 for it in letters)
    if key not in ("MatMul", "Gemm"):
        return False
    a, b = call[0], call[1]
    left = 0 if call.attribute("transA") else a.rank - 1
    return (a.axis, b.axis) == (left, 1 if call.attribute("transB") else max(b.rank - 2, 0))
