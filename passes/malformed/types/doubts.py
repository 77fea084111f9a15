"""The conversions whose meaning the graph does not settle: lost fractions, and lost scales."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import onnx_ir as ir
from onnx_ir import DataType

from onnx_mend.ir_utils.graph.nodes import has_one_use, is_standard
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.malformed.choices import choose
from onnx_mend.passes.malformed.types import lattice
from onnx_mend.passes.malformed.types.edits import Conversion
from onnx_mend.passes.malformed.types.lattice import FLOATING, INTEGER, OTHER
from onnx_mend.passes.malformed.types.promotion import ROUNDING, Promotion
from onnx_mend.passes.malformed.types.ties import declared_type
from onnx_mend.passes.malformed.types.widths import WEIGHTED
from onnx_mend.passes.rules.malformed import EVIDENT_FRACTION, INTEGER_DIVISION, TRUE_DIVISION

CODE = "type-mismatch"

_QUANTISING = ("QuantizeLinear", "DynamicQuantizeLinear", "QLinearConv", "QLinearMatMul")
_MEANINGS = {
    TRUE_DIVISION: "the result keeps its fraction",
    INTEGER_DIVISION: "the result is a whole number",
}


def true_divisions(
    promotion: Promotion, conversions: Iterable[Conversion], context: PassContext
) -> frozenset[ir.Node]:
    """The nodes that are to compute in floats. The lost Cast may belong before or after each."""
    doubtful = {
        node: it.target
        for it in conversions
        if (lattice.category(it.source), lattice.category(it.target)) == (INTEGER, FLOATING)
        for node in _rounding_nodes(promotion, it.value)
    }
    return frozenset(
        node for node, dtype in doubtful.items() if _keeps_fraction(node, dtype, context)
    )


def _rounding_nodes(promotion: Promotion, result: ir.Value) -> Iterator[ir.Node]:
    """An annotation, or another reader on the way, shows that an integer was meant."""
    pending = [result]
    while pending:
        tie = promotion.producers[value := pending.pop()]
        if tie.node is None or declared_type(value) == promotion.readings[tie].promoted:
            continue
        if is_standard(tie.node, *ROUNDING) and _can_have_fraction(promotion, tie.node):
            yield tie.node
        pending += [
            operand
            for operand, producer in promotion.operands(tie)
            if has_one_use(operand)
            and lattice.category(promotion.readings[producer].promoted) == INTEGER
        ]


def _can_have_fraction(promotion: Promotion, node: ir.Node) -> bool:
    if node.op_type != "Pow" or (value := node.inputs[1]) is None:
        return True
    exponent = promotion.readings.get(promotion.producers[value])
    return exponent is not None and lattice.category(exponent.promoted) == FLOATING


def _keeps_fraction(node: ir.Node, dtype: DataType, context: PassContext) -> bool:
    fault = f"this {node.op_type} computes in integers, and its result is read as {dtype}"
    readers = node.outputs[0].consumers()
    is_rounded = readers and all(is_standard(it, "Floor", "Ceil", "Round") for it in readers)
    is_evident = is_rounded or node.op_type == "Pow"
    if is_evident and not any(context.request.assumes(it.id, node.name) for it in _MEANINGS):
        message, rivals = f"{fault} -> {_MEANINGS[TRUE_DIVISION]}", [_MEANINGS[INTEGER_DIVISION]]
        context.report_assumed(CODE, node.name, message, EVIDENT_FRACTION, rivals)
        return True
    return choose(context, CODE, node.name, fault, _MEANINGS) is TRUE_DIVISION


def obstacle(promotion: Promotion, it: Conversion) -> str | None:
    """Why no Cast, and no converted constant, stands for what was meant."""
    if promotion.readings[promotion.producers[it.value]].is_container:
        return "a sequence or an optional cannot be cast"
    if OTHER in (lattice.category(it.source), lattice.category(it.target)):
        return "strings and complex numbers are not converted"
    if _leaves_quantised_form(it) or _enters_quantised_form(it):
        return "a quantised tensor cannot be converted without its scale and zero point"
    if it.tensor is not None and not lattice.is_in_range(it.tensor, it.target):
        return f"its values are not those of an {it.target}"
    return None


def _leaves_quantised_form(it: Conversion) -> bool:
    is_weight = (
        it.tensor is not None
        and it.source in (DataType.INT8, DataType.UINT8)
        and is_standard(it.reader, *WEIGHTED)
    )
    is_result = is_standard(it.value.producer(), *_QUANTISING) and it.value.index() == 0
    if is_result and not lattice.holds(it.target, it.source):
        return True
    return (is_result or is_weight) and lattice.category(it.target) == FLOATING


def _enters_quantised_form(it: Conversion) -> bool:
    """Widening is no way out of a zero point of the other sign: an int32 tensor can have none."""
    is_data = any(
        isinstance(owner, ir.Node) and is_standard(owner, "DequantizeLinear") and index == 0
        for _, owner, index in it.uses
    )
    is_float = it.tensor is None and lattice.category(it.source) == FLOATING
    return is_data and (is_float or it.source.bitwidth < it.target.bitwidth)
