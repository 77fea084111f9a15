"""The type of a zero point decides where quantisation saturates: at 0 and 255, or -128 and 127."""

from __future__ import annotations

import onnx_ir as ir
from onnx_ir import DataType

from onnx_mend.ir_utils.graph.nodes import attribute, constant_tensor
from onnx_mend.ir_utils.rewriting.editing import set_input
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.malformed.choices import choose
from onnx_mend.passes.malformed.types import lattice
from onnx_mend.passes.malformed.types.doubts import CODE
from onnx_mend.passes.malformed.types.promotion import Promotion
from onnx_mend.passes.malformed.types.ties import Tie, declared_type
from onnx_mend.passes.rules.malformed import SIGNED_ZERO_POINT, UNSIGNED_ZERO_POINT

_BYTES = frozenset({DataType.INT8, DataType.UINT8})
_MEANINGS = {
    SIGNED_ZERO_POINT: "it is INT8, from -128 to 127",
    UNSIGNED_ZERO_POINT: "it is UINT8, from 0 to 255",
}


def quantised_types(
    promotion: Promotion, context: PassContext
) -> dict[tuple[ir.Node, str], DataType]:
    """The type of each quantiser whose zero point has no valid one, or not its readers'."""
    found = {}
    for tie in promotion.readings:
        if tie.node is None or not _is_quantiser(promotion, tie):
            continue
        points, stated = _evidence(promotion, tie)
        own = {promotion.readings[it].promoted for _, it in promotion.operands(tie)}
        if own <= tie.allowed and len(stated & _BYTES) < 2:
            continue
        annotated = _BYTES.intersection(map(declared_type, tie.results))
        named = stated & tie.allowed or annotated or _BYTES
        fitting = {it for it in named if all(lattice.is_exact(point, it) for point in points)}
        if fitting >= _BYTES:
            fault = (
                f"the zero points of this {tie.node.op_type} and its readers leave the sign open"
            )
            rule = choose(context, CODE, tie.node.name, fault, _MEANINGS)
            fitting = {DataType.INT8 if rule is SIGNED_ZERO_POINT else DataType.UINT8}
        if fitting:
            found[tie.node, tie.parameter] = min(fitting)
    return found


def spell_out_zero_point(node: ir.Node, dtype: DataType, rewriter: Rewriter) -> None:
    """For a QuantizeLinear without one, which gives UINT8."""
    shape = rewriter.before(node).add("Shape", node.inputs[1])
    set_input(node, 2, rewriter.add("ConstantOfShape", shape, value=ir.tensor([0], dtype)))


def _is_quantiser(promotion: Promotion, tie: Tie) -> bool:
    """Whether a zero point alone, or the lack of one, gives the results their type."""
    name = tie.node.op_type if tie.node else ""
    if not tie.results or not tie.allowed >= _BYTES:
        return False
    are_constants = all(constant_tensor(value) is not None for value, _ in promotion.operands(tie))
    is_open = name == "QuantizeLinear" and not (tie.node and attribute(tie.node, "output_dtype"))
    return is_open or (name.startswith(("QLinear", "QGemm")) and are_constants)


def _evidence(promotion: Promotion, start: Tie) -> tuple[list[ir.TensorProtocol], set[DataType]]:
    """The constants that share the quantiser's type, and all types that the file gives that."""
    points, stated = [], set()
    seen, pending = {start}, [start]
    while pending:
        tie = pending.pop()
        stated |= {tie.stated} if tie.stated else set()
        for value, producer in promotion.operands(tie):
            if (tensor := constant_tensor(value)) is not None:
                points.append(tensor)
            if tensor is not None or tie is start:
                stated.add(promotion.readings[producer].promoted)
        readers = {it for value in tie.results for it in promotion.readers[value]} - seen
        pending += readers
        seen |= readers
    return points, stated
