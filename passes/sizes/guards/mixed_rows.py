"""Operators that mix along an axis, and so show where a dim that was 1 does not belong."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.sites.upstream import is_batch

_REDUCTIONS = ("ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum", "ReduceSumSquare")


def _refuse_mixed_rows(walk: Walk, node: ir.Node, across: Sequence[Dim]) -> None:
    """Refuses a node that mixes along an axis into which a dim that was 1 was merged."""
    for dim in across:
        factors = layout.factors_of(dim)
        for unit in _units(walk, factors) if len(factors) > 1 else ():
            message = f"it works along {dim}, and so would mix the rows of {unit}"
            walk.plan.refuse(node, "size-conflict", message, unit)


def _units(walk: Walk, factors: Sequence[Dim]) -> list[Dim]:
    frozen = walk.problem.frozen
    return [f for f in factors if dims.symbol_name(f) in frozen and walk.sample.is_unit(f)]


def _softmax(walk: Walk, op: Operation) -> None:
    """Here even an axis of its own is wrong: the dim is misplaced, or was a sequence of one."""
    shape = op.shape(0)
    axis = op.axis(len(shape), -1 if op.version >= 13 else 1)
    across = shape[axis : axis + 1] if op.version >= 13 else shape[axis:]
    if shape[-2:] == (1, 1):  # one step that attends to itself, whichever axis it was put in
        across = tuple(dim for dim in shape if not is_batch(walk, dim))
    for unit in _units(walk, [factor for dim in across for factor in layout.factors_of(dim)])[:1]:
        message = (
            f"it normalises across {unit}, which was 1 at export, "
            "so any mask or position along it is lost"
        )
        walk.plan.refuse(op.node, "content-lost", message, unit)


def _reduce(walk: Walk, op: Operation) -> None:
    shape = op.shape(0)
    axes = op.int_list("axes", 1) or ()
    if len(axes) < len(shape):  # a reduction of everything, such as a loss, is meant to mix
        _refuse_mixed_rows(walk, op.node, [shape[axis] for axis in axes if axis < len(shape)])


def _cumulative(walk: Walk, op: Operation) -> None:
    shape, axis = op.shape(0), op.scalar(1)
    if isinstance(axis, int) and 1 < len(shape) > axis:
        _refuse_mixed_rows(walk, op.node, [shape[axis]])


def _layer_norm(walk: Walk, op: Operation) -> None:
    _refuse_mixed_rows(walk, op.node, op.shape(0)[op.attribute("axis", -1) :])


def _spatial(walk: Walk, op: Operation) -> None:
    _refuse_mixed_rows(walk, op.node, op.shape(0)[2:])


def _recurrent(walk: Walk, op: Operation) -> None:
    _refuse_mixed_rows(walk, op.node, [op.shape(0, 3)[op.attribute("layout", 0)]])


def _top_k(walk: Walk, op: Operation) -> None:
    _refuse_mixed_rows(walk, op.node, [op.shape(0)[op.attribute("axis", -1)]])


def _matmul(walk: Walk, op: Operation) -> None:
    _refuse_mixed_rows(walk, op.node, op.shape(0)[-1:])


GUARDS: dict[str, Callable[[Walk, Operation], None]] = {
    **dict.fromkeys(_REDUCTIONS, _reduce),
    **dict.fromkeys(("Softmax", "LogSoftmax"), _softmax),
    **dict.fromkeys(("GlobalAveragePool", "GlobalMaxPool", "InstanceNormalization"), _spatial),
    **dict.fromkeys(("AveragePool", "Conv", "MaxPool"), _spatial),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), _recurrent),
    "CumSum": _cumulative,
    "LayerNormalization": _layer_norm,
    "MatMul": _matmul,
    "TopK": _top_k,
}
