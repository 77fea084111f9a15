"""Elementwise operators, in forms that are right at the edges too."""

from __future__ import annotations

import functools
import math

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, is_standard
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import (
    Ops,
    Outputs,
    is_float,
    is_integer,
    lowering,
    made_by,
    operands,
    statistics_type,
)
from onnx_mend.passes.lowering.formulas import formula

_MOST_FACTORS = 8
_EXPONENT_BITS = 6
"""A 64th power overflows for every base but 0, 1 and -1, for which the lowest bit is enough."""


@lowering()
def by_formula(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (x,) = operands(node, 1)
    dtype = rewriter.dtype(x)
    wide = rewriter.cast(x, statistics_type(dtype))
    return [rewriter.cast(formula(rewriter, f"elementwise.{node.op_type.lower()}", wide), dtype)]


def may_be_negative(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return not is_standard(operands(node, 1)[0].producer(), "Abs")


@lowering()
def asinh(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (x,), op = operands(node, 1), Ops(rewriter)
    return [op.Mul(op.Sign(x), op.Asinh(op.Abs(x)))]


@lowering()
def integer_power(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """By repeated squaring. Where the exponent is no natural number, floats are exact enough."""
    base, given = operands(node, 2)
    op, dtype = Ops(rewriter), rewriter.dtype(base)
    exponent, known = rewriter.cast(given, ir.DataType.INT64), rewriter.fact(given).elements
    for count in range(1, _MOST_FACTORS + 1) if rewriter.rank(given) == 0 else ():
        if known == (count,):
            return [functools.reduce(op.Mul, [base] * count)]
    result, square = rewriter.number(1, base), base
    for bit in range(_EXPONENT_BITS):
        is_set = op.Equal(op.Mod(op.Div(exponent, 2**bit), 2), 1)
        result, square = op.Where(is_set, op.Mul(result, square), result), op.Mul(square, square)
    wide = rewriter.cast(given, ir.DataType.FLOAT)
    if known and all(it in range(2**_EXPONENT_BITS) for it in known):
        return [result]
    is_small = op.And(op.GreaterOrEqual(wide, 0), op.Less(wide, 2**_EXPONENT_BITS))
    rough = _float_power(rewriter, rewriter.cast(base, ir.DataType.FLOAT), wide)
    is_natural = op.And(is_small, op.Equal(op.Floor(wide), wide))
    return [op.Where(is_natural, result, rewriter.cast(rough, dtype))]


def may_lose_the_sign(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    base, exponent = operands(node, 2)
    known = analysis.fact(exponent).floats or analysis.fact(exponent).ints or ()
    while copy := made_by(base, "Gather"):  # as an explicit broadcast is
        base = operands(copy, 2)[0]
    bases = analysis.fact(base).floats
    if len(known) == 1 or (bases and min(bases) > 0):
        return False
    has_no_sign = bool(bases and min(bases) == 0) or is_standard(base.producer(), "Abs")
    # `power` leaves such a Pow, and a Where that sees to its sign and to 0 to the power of 0.
    return not (has_no_sign and any(is_standard(it, "Where") for it in node.successors()))


@lowering()
def power(node: ir.Node, rewriter: Rewriter) -> Outputs:
    base, exponent = operands(node, 2)
    dtype = rewriter.dtype(base)
    wide = (rewriter.cast(value, statistics_type(dtype)) for value in (base, exponent))
    return [rewriter.cast(_float_power(rewriter, *wide), dtype)]


def _float_power(rewriter: Rewriter, base: ir.Value, exponent: ir.Value) -> ir.Value:
    return formula(rewriter, "elementwise.power", base, exponent, rewriter.number(math.nan, base))


def may_shift_out_the_sign(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    dtype = analysis.fact(node.inputs[0]).dtype
    return bool(dtype and dtype.is_signed()) and _may_shift_too_far(node, analysis, "RIGHT")


def may_shift_left_too_far(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return _may_shift_too_far(node, analysis, "LEFT")


def _may_shift_too_far(node: ir.Node, analysis: ShapeAnalysis, direction: str) -> bool:
    dtype, amounts = analysis.fact(node.inputs[0]).dtype, analysis.fact(node.inputs[1]).ints
    if attribute(node, "direction") != direction or dtype is None:
        return False
    is_clamped = is_standard(operands(node, 2)[1].producer(), "Clip")
    return not is_clamped and not (amounts and all(0 <= n < dtype.bitwidth for n in amounts))


@lowering(models="direction")
def shift_left(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (x, amount), op = operands(node, 2), Ops(rewriter)
    clamped = op.Clip(amount, 0, rewriter.dtype(x).bitwidth - 1)
    return [op.Where(op.Equal(clamped, amount), op.BitShift(x, clamped, direction="LEFT"), 0)]


@lowering(models="direction")
def shift_right(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (x, amount), op = operands(node, 2), Ops(rewriter)
    most, wide = rewriter.dtype(x).bitwidth - 1, rewriter.cast(amount, ir.DataType.INT64)
    amount = rewriter.cast(op.Where(op.Less(wide, 0), most, wide), rewriter.dtype(x))
    return [op.BitShift(x, op.Clip(amount, 0, most), direction="RIGHT")]


@lowering(models="saturate")
def cast_like(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, like = operands(node, 2)
    return [rewriter.add("Cast", x, to=int(rewriter.dtype(like)), **node.attributes)]


@lowering(models="bias lambd")
def shrink(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (x,) = operands(node, 1)
    shrunk = rewriter.add("Shrink", rewriter.cast(x, ir.DataType.FLOAT), **node.attributes)
    return [rewriter.cast(shrunk, rewriter.dtype(x))]


def broadcasts_many(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether it has three operands or more, of different shapes."""
    return len(node.inputs) > 2 and len({analysis.fact(it).shape for it in node.inputs}) > 1


@lowering()
def in_pairs(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """A Max, Mean, Min or Sum, two operands at a time."""
    op_type = "Add" if node.op_type in ("Mean", "Sum") else node.op_type
    result = functools.reduce(functools.partial(rewriter.add, op_type), filter(None, node.inputs))
    return [Ops(rewriter).Div(result, len(node.inputs)) if node.op_type == "Mean" else result]


@lowering()
def reciprocal(node: ir.Node, rewriter: Rewriter) -> Outputs:
    return [Ops(rewriter).Div(1, *operands(node, 1))]


@lowering()
def softsign(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (x,), op = operands(node, 1), Ops(rewriter)
    return [op.Div(x, op.Add(op.Abs(x), 1))]


def detects_one_sign(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return not all(attribute(node, f"detect_{sign}", 1) for sign in ("negative", "positive"))


@lowering(models="detect_negative detect_positive")
def is_infinite(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (x,), op = operands(node, 1), Ops(rewriter)
    result = op.Less(x, x)
    for sign, infinity in (("negative", -math.inf), ("positive", math.inf)):
        if attribute(node, f"detect_{sign}", 1):
            result = op.Or(result, op.Equal(x, infinity))
    return [result]


@lowering()
def negate(node: ir.Node, rewriter: Rewriter) -> Outputs:
    return [Ops(rewriter).Sub(0, *operands(node, 1))]


def is_rounded_next(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether a result in floats becomes a whole number, so that its last bit can matter."""

    def rounds(reader: ir.Node) -> bool:
        dtype = analysis.fact(reader.outputs[0]).dtype
        is_truncated = is_standard(reader, "Cast") and dtype is not None and dtype.is_integer()
        return is_truncated or is_standard(reader, "Ceil", "Floor", "Round")

    return not is_integer(node, analysis) and any(map(rounds, node.outputs[0].consumers()))


@lowering()
def exact_quotient(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """Right to the last bit, even where Div is not."""
    dtype = rewriter.dtype(node.outputs[0])
    x, divisor = (rewriter.cast(it, statistics_type(dtype)) for it in operands(node, 2))
    splitter = rewriter.number(2 ** (27 if dtype == ir.DataType.DOUBLE else 12) + 1, x)
    return [rewriter.cast(formula(rewriter, "elementwise.quotient", x, divisor, splitter), dtype)]


def takes_the_divisors_sign(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return is_integer(node, analysis) and not attribute(node, "fmod")


@lowering(only={"fmod": 0})
def floored_remainder(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (x, divisor), op = operands(node, 2), Ops(rewriter)
    rest = op.Sub(x, op.Mul(op.Div(x, divisor), divisor))
    aligned = op.Where(op.Less(divisor, 0), op.Sub(0, rest), rest)
    return [op.Where(op.Less(aligned, 0), op.Add(rest, divisor), rest)]


def takes_a_floats_remainder(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return is_float(node, analysis) and bool(attribute(node, "fmod"))


@lowering(only={"fmod": 1})
def truncated_remainder(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (x, divisor), op = operands(node, 2), Ops(rewriter)
    size, step = op.Abs(x), op.Abs(divisor)
    count = op.Floor(op.Div(size, step))
    rest = op.Where(op.Less(size, step), size, op.Sub(size, op.Mul(count, step)))
    return [op.Mul(op.Sign(x), rest)]


@lowering()
def relu(node: ir.Node, rewriter: Rewriter) -> Outputs:
    return [Ops(rewriter).Max(*operands(node, 1), 0)]
