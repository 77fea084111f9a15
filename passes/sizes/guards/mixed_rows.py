"""Operators that mix along an axis, and so show where a dim that was 1 does not belong."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.sizes.engine.walk import Site, Trial
from onnx_mend.passes.sizes.origins import layout

_REDUCTIONS = ("ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum", "ReduceSumSquare")


def refuse_mixed_rows(trial: Trial, node: ir.Node, across: Sequence[Dim]) -> None:
    """Refuses a node that mixes along an axis into which a dim that was 1 was merged."""
    for dim in across:
        factors = layout.factors_of(dim)
        for unit in _units(trial, factors) if len(factors) > 1 else ():
            message = f"it works along {dim}, and so would mix the rows of {unit}"
            trial.refuse(node, "size-conflict", message, unit)


def _units(trial: Trial, factors: Sequence[Dim]) -> list[Dim]:
    frozen = trial.problem.frozen
    return [f for f in factors if dims.symbol_name(f) in frozen and trial.sample.is_unit(f)]


def _softmax(trial: Trial, op: Operation) -> None:
    """Here even an axis of its own is wrong: the dim is misplaced, or was a sequence of one."""
    shape = op.shape(0)
    axis = op.axis(len(shape), -1 if op.version >= 13 else 1)
    across = shape[axis : axis + 1] if op.version >= 13 else shape[axis:]
    for unit in _units(trial, [factor for dim in across for factor in layout.factors_of(dim)])[:1]:
        message = (
            f"it normalises across {unit}, which was 1 at export, "
            "so any mask or position along it is lost"
        )
        trial.refuse(op.node, "content-lost", message, unit)
    _refuse_growing_window(trial, op.node, shape)


def _refuse_growing_window(trial: Trial, node: ir.Node, scores: Sequence[Dim]) -> None:
    """Block and grid attention span equally many tokens, and their splits look alike."""
    span = scores[-1]
    is_static = isinstance(span, int)
    is_windowed = trial.is_frozen(span) and trial.equations.origins.counts_windows(span)
    if len(scores) < 3 or scores[-2] != span or not (is_static or is_windowed):
        return
    kinds = trial.attention_spans.setdefault(trial.sample.at(span), set())
    kinds.add(is_static)
    if len(kinds) > 1:
        message = "one attention has a fixed window of this size, and another would grow"
        trial.refuse(node, "size-conflict", message, hint="--set the Reshape that cuts the windows")


def _reduce(trial: Trial, op: Operation) -> None:
    shape = op.shape(0)
    axes = op.int_list("axes", 1) or ()
    if len(axes) < len(shape):  # a reduction of everything, such as a loss, is meant to mix
        refuse_mixed_rows(trial, op.node, [shape[axis] for axis in axes if axis < len(shape)])


def _cumulative(trial: Trial, op: Operation) -> None:
    shape, axis = op.shape(0), op.scalar(1)
    if isinstance(axis, int) and 1 < len(shape) > axis:
        refuse_mixed_rows(trial, op.node, [shape[axis]])


def _layer_norm(trial: Trial, op: Operation) -> None:
    refuse_mixed_rows(trial, op.node, op.shape(0)[op.attribute("axis", -1) :])


def _spatial(trial: Trial, op: Operation) -> None:
    refuse_mixed_rows(trial, op.node, op.shape(0)[2:])


def _matmul(trial: Trial, op: Operation) -> None:
    refuse_mixed_rows(trial, op.node, op.shape(0)[-1:])


SITES: dict[str, Site] = {
    **dict.fromkeys(_REDUCTIONS, _reduce),
    **dict.fromkeys(("Softmax", "LogSoftmax"), _softmax),
    **dict.fromkeys(("GlobalAveragePool", "GlobalMaxPool", "InstanceNormalization"), _spatial),
    "CumSum": _cumulative,
    "LayerNormalization": _layer_norm,
    "MatMul": _matmul,
}
