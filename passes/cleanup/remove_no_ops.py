"""The pass `remove-no-ops`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, constant_tensor, is_used, optional_input
from onnx_mend.ir_utils.graph.tensor_headers import byte_count
from onnx_mend.ir_utils.shapes.facts import fact_of_tensor
from onnx_mend.passes.cleanup.base import CleanupRewriter, NodePass
from onnx_mend.passes.cleanup.views import VIEWS, view_of

MAX_NEUTRAL_BYTES = 2**14
"""The largest constant that is read to see whether it is all zeros or all ones."""

NoOpRule = Callable[[ir.Node, CleanupRewriter], ir.Value | None]
"""Gives the input that a node passes on unchanged in every run, if there is one."""


def _first_if(condition: Callable[[ir.Node, CleanupRewriter], object]) -> NoOpRule:
    return lambda node, rewriter: node.inputs[0] if condition(node, rewriter) else None


def _keeps_shape(node: ir.Node, rewriter: CleanupRewriter) -> bool:
    shape = rewriter.fact(node.inputs[0]).shape
    return shape is not None and shape == rewriter.fact(node.outputs[0]).shape


def _keeps_type(node: ir.Node, rewriter: CleanupRewriter) -> bool:
    dtype = rewriter.fact(node.inputs[0]).dtype
    return dtype is not None and dtype == rewriter.fact(node.outputs[0]).dtype


def _is_idle_view(node: ir.Node, rewriter: CleanupRewriter) -> bool:
    return _keeps_shape(node, rewriter) and view_of(node, rewriter) is not None


def _is_idle_expand(node: ir.Node, rewriter: CleanupRewriter) -> bool:
    # An equal result is not enough: Expand also rejects a target that does not broadcast.
    shape, target = rewriter.fact(node.inputs[0]).shape, rewriter.content(optional_input(node, 1))
    if shape is None or target is None or len(target) > len(shape):
        return False
    return all(entry in (1, dim) for entry, dim in zip(reversed(target), reversed(shape)))


def _is_whole_slice(node: ir.Node, rewriter: CleanupRewriter) -> bool:
    steps = optional_input(node, 4)
    return _keeps_shape(node, rewriter) and (steps is None or _is_all(steps, 1))


def _is_idle_pad(node: ir.Node, rewriter: CleanupRewriter) -> bool:
    pads = attribute(node, "pads")
    return _is_all(optional_input(node, 1), 0) if pads is None else not any(pads)


def _is_idle_dropout(node: ir.Node, rewriter: CleanupRewriter) -> bool:
    training = optional_input(node, 2)
    return not any(map(is_used, node.outputs[1:])) and (training is None or _is_all(training, 0))


def _only_filled_part(node: ir.Node, rewriter: CleanupRewriter) -> ir.Value | None:
    """The others are empty along the axis, as a cache before the first step is."""
    axis = attribute(node, "axis", 1)

    def is_filled(part: ir.Value | None) -> bool:
        shape = rewriter.fact(part).shape or ()
        return not -len(shape) <= axis < len(shape) or shape[axis] != 0

    filled = list(filter(is_filled, node.inputs)) or node.inputs
    return filled[0] if len(filled) == 1 else None


def _updates_nothing(node: ir.Node, rewriter: CleanupRewriter) -> bool:
    """As `x[1:] = ...` does on an axis of length 1."""
    return 0 in (rewriter.fact(optional_input(node, 2)).shape or ())


def _is_all(value: ir.Value | None, number: int) -> bool:
    tensor = constant_tensor(value)
    if tensor is None or byte_count(tensor) > MAX_NEUTRAL_BYTES:
        return False
    known = fact_of_tensor(tensor).elements
    return set(known) <= {number} if known else bool((tensor.numpy() == number).all())


def _broadcasts_into(
    small: ir.Value | None, large: ir.Value | None, rewriter: CleanupRewriter
) -> bool:
    inner, outer = rewriter.fact(small).shape, rewriter.fact(large).shape
    if inner is None or outer is None:
        return inner == ()
    pairs = zip(reversed(inner), reversed(outer))
    return len(inner) <= len(outer) and all(dim in (1, other) for dim, other in pairs)


def _beside(
    neutral: int, sides: tuple[int, ...], node: ir.Node, rewriter: CleanupRewriter
) -> ir.Value | None:
    """The other operand, if the one on one of these sides is the neutral element."""
    for side in sides if len(node.inputs) == 2 else ():
        constant, other = node.inputs[side], node.inputs[1 - side]
        if _is_all(constant, neutral) and _broadcasts_into(constant, other, rewriter):
            return other
    return None


def _chosen_branch(node: ir.Node, rewriter: CleanupRewriter) -> ir.Value | None:
    condition, yes, no = (optional_input(node, index) for index in range(3))
    for flag, taken, other in ((1, yes, no), (0, no, yes)):
        is_decided = _is_all(condition, flag) and constant_tensor(other) is not None
        if is_decided and all(_broadcasts_into(v, taken, rewriter) for v in (condition, other)):
            return taken
    return None


_RULES: dict[str, NoOpRule] = {
    **dict.fromkeys(VIEWS, _first_if(_is_idle_view)),
    **dict.fromkeys(["Cast", "CastLike"], _first_if(_keeps_type)),
    **dict.fromkeys(
        ["Identity", "Max", "Mean", "Min", "Sum"],
        _first_if(lambda node, _: len(node.inputs) == 1),
    ),
    "Concat": _only_filled_part,
    "Dropout": _first_if(_is_idle_dropout),
    "Expand": _first_if(_is_idle_expand),
    "Pad": _first_if(_is_idle_pad),
    **dict.fromkeys(["ScatterElements", "ScatterND"], _first_if(_updates_nothing)),
    "Slice": _first_if(_is_whole_slice),
    "Split": _first_if(lambda node, r: len(node.outputs) == 1 and _keeps_shape(node, r)),
    "Tile": _first_if(lambda node, r: _is_all(optional_input(node, 1), 1)),
    "Where": _chosen_branch,
    "Add": partial(_beside, 0, (1, 0)),
    "And": partial(_beside, 1, (1, 0)),
    "Div": partial(_beside, 1, (1,)),
    "Mul": partial(_beside, 1, (1, 0)),
    "Or": partial(_beside, 0, (1, 0)),
    "Pow": partial(_beside, 1, (1,)),
    "Sub": partial(_beside, 0, (1,)),
}


class RemoveNoOps(NodePass):
    """Removes nodes that pass an input on unchanged at every size."""

    name = "remove-no-ops"
    op_types = frozenset(_RULES)

    def rewrite(self, node: ir.Node, source: ir.Value, rewriter: CleanupRewriter) -> None:
        kept = _RULES[node.op_type](node, rewriter)
        if kept is None or not rewriter.may_drop(*(v for v in node.inputs if v is not kept)):
            return
        names_an_output = node.op_type == "Identity" and node.outputs[0].is_graph_output()
        can_be_renamed = (
            kept.producer() is not None and kept.graph is node.graph and not kept.is_graph_output()
        )
        if can_be_renamed or not names_an_output:
            rewriter.replace_node(node, kept)
