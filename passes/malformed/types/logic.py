"""Arithmetic on booleans and logic on integers. A Cast would pick one of two meanings."""

from __future__ import annotations

import onnx_ir as ir
from onnx_ir import DataType

from onnx_mend.passes.base import PassContext
from onnx_mend.passes.malformed.choices import choose
from onnx_mend.passes.malformed.types import lattice
from onnx_mend.passes.malformed.types.doubts import CODE
from onnx_mend.passes.malformed.types.promotion import Promotion
from onnx_mend.passes.malformed.types.ties import Tie
from onnx_mend.passes.rules.malformed import AS_NUMBERS, AS_TRUTH_VALUES

_BITWISE_OPSET = 18
_ON_BOOLEANS = {
    # The operator for truth values, and what the one for numbers does otherwise.
    "Add": ("Or", "true + true is 2"),
    "Sub": ("Xor", "false - true is -1"),
    "Neg": ("Not", "true gives -1"),
    "BitwiseNot": ("Not", "true gives -2"),
}
_ON_INTEGERS = {name: f"Bitwise{name}" for name in ("And", "Or", "Xor", "Not")}


def settle_logic(
    promotion: Promotion, context: PassContext, settled: set[ir.Node]
) -> dict[ir.Node, tuple[int, DataType]] | None:
    """Asks about each such node, up to the first that becomes another operator.

    None if there is none. Else the types must be read again, and the result is the opset it needs.
    """
    for tie in promotion.readings:
        node = tie.node
        if node is None or node.domain or node in settled or not (given := _given(promotion, tie)):
            continue
        is_condition = _is_only_a_condition(promotion, node.outputs[0])
        if node.op_type in _ON_BOOLEANS and given == {DataType.BOOL}:
            logical, otherwise = _ON_BOOLEANS[node.op_type]
            if is_condition and logical != "Not":
                continue
            settled.add(node)
            meanings = {AS_TRUTH_VALUES: f"it is a logical {logical}", AS_NUMBERS: otherwise}
            fault = f"this {node.op_type} is given booleans"
            if choose(context, CODE, node.name, fault, meanings) is AS_TRUTH_VALUES:
                node.op_type = logical
                return {}
        elif node.op_type in _ON_INTEGERS and set(map(lattice.category, given)) == {
            lattice.INTEGER
        }:
            widths = (promotion.readings[it].width for _, it in promotion.operands(tie))
            are_flags = node.op_type != "Not" and all(DataType.BOOL in it.exact for it in widths)
            if are_flags or (is_condition and node.op_type in ("Or", "Not")):
                continue
            settled.add(node)
            meanings = {AS_TRUTH_VALUES: "all but 0 is true", AS_NUMBERS: "it works bit by bit"}
            fault = f"this {node.op_type} is given integers"
            if choose(context, CODE, node.name, fault, meanings) is AS_NUMBERS:
                node.op_type = _ON_INTEGERS[node.op_type]
                is_too_old = promotion.opsets[""] < _BITWISE_OPSET
                return {node: (_BITWISE_OPSET, lattice.promote(given))} if is_too_old else {}
    return None


def _given(promotion: Promotion, tie: Tie) -> set[DataType]:
    return {promotion.readings[producer].promoted for _, producer in promotion.operands(tie)}


def _is_only_a_condition(promotion: Promotion, value: ir.Value) -> bool:
    """Whether all readers ask only whether it is 0."""
    return all(_wants_boolean(tie) for tie in promotion.readers[value])


def _wants_boolean(tie: Tie) -> bool:
    return tie.stated == DataType.BOOL or tie.allowed == {DataType.BOOL}
