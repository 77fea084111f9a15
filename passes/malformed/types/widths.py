"""How wide a type each value needs. Nothing is computed in a type that may not hold it."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
from onnx_ir import DataType

from onnx_mend.ir_utils.graph.nodes import constant_tensor, is_standard
from onnx_mend.passes.malformed.types import lattice
from onnx_mend.passes.malformed.types.bounded import is_bounded
from onnx_mend.passes.malformed.types.lattice import FLOATING, FLOATS, INTEGER
from onnx_mend.passes.malformed.types.ties import Tie

WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")

WRAPPING = {"Add", "Sub", "Mul", "Div", "Pow", "Neg", "Abs", "Mod", "MatMul", "Gemm", "Einsum"}
WRAPPING |= {"Sum", "CumSum", "CumProd", "Range", "BitShift", "BitwiseNot", "PRelu", "Shrink"}
WRAPPING |= {f"Reduce{kind}" for kind in ("Sum", "Prod", "Mean", "L1", "L2", "SumSquare")}
"""Their results depend on the width of an integer type."""

_SELECTING = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand"}
_SELECTING |= {"Tile", "Slice", "Split", "Concat", "Pad", "Gather", "Where", "Trilu", "Clip"}
_SELECTING |= {"Max", "Min", "If", "Loop", "Scan", "SequenceInsert", "SequenceConstruct"}
"""Each element of their results is an element of an operand."""


@dataclass(frozen=True)
class Width:
    """What is known of the values of a tie."""

    least: DataType
    """The type that its operands ask for, whatever the solver gives it."""
    exact: frozenset[DataType]
    """The types that hold each value."""
    fitting: frozenset[DataType]
    """The types that hold the range of these values, and of what is computed from them."""


@functools.cache
def of_type(dtype: DataType) -> Width:
    """Any value of the type."""
    holders = frozenset(it for it in DataType if it and lattice.holds(it, dtype))
    return Width(dtype, holders, holders)


def of_constant(
    tensor: ir.TensorProtocol, readers: Sequence[ir.Node], others: Collection[DataType]
) -> Width:
    """Only the `others` are tried, since each costs a pass over the content."""
    plain = of_type(tensor.dtype)
    tried = [it for it in others if lattice.category(it) >= lattice.category(tensor.dtype)]
    exact = plain.exact.union(it for it in tried if lattice.is_exact(tensor, it))
    # An element that vanishes is lost among the other terms of a sum, but not as a divisor.
    is_summed = all(is_standard(it, *WEIGHTED, "Add", "Gather") for it in readers)
    rounding = (it for it in tried if it in FLOATS and it not in exact)
    fitting = [it for it in rounding if lattice.is_in_range(tensor, it, each=not is_summed)]
    width = Width(tensor.dtype, exact, exact.union(fitting))
    if DataType.FLOAT16 in width.fitting - plain.fitting and _enlarges(tensor, readers):
        return Width(tensor.dtype, exact, width.fitting - {DataType.FLOAT16})
    return width


def _enlarges(tensor: ir.TensorProtocol, readers: Sequence[ir.Node]) -> bool:
    """Whether a float constant scales up what it meets, so that the result may not fit."""
    if tensor.dtype not in FLOATS:
        return False
    sizes = np.abs(tensor.numpy().astype(np.float64))
    is_factor, is_divisor = (any(is_standard(it, op) for it in readers) for op in ("Mul", "Div"))
    return bool((is_factor and np.any(sizes > 1)) or (is_divisor and np.any(sizes < 1)))


def of_cast(source: Width, target: DataType) -> Width:
    """A Cast to a wider type of the same kind is there because what follows needs the room."""
    plain = of_type(target)
    is_kin = lattice.category(source.least) == lattice.category(target)
    if is_kin and source.least != target and lattice.holds(target, source.least):
        return plain
    return Width(target, plain.exact | source.exact, plain.fitting | source.fitting)


def of_result(tie: Tie, promoted: DataType, operands: Sequence[tuple[ir.Value, Width]]) -> Width:
    """The widest operand decides, unless it is known to fit the type of a narrower one."""
    kind = lattice.category(promoted)
    # The values of a CastLike are not those of the operand that gives it its type.
    if kind not in (INTEGER, FLOATING) or (tie.results and is_standard(tie.node, "CastLike")):
        return of_type(promoted)
    exact = frozenset.intersection(*(width.exact for _, width in operands))
    fitting = frozenset.intersection(*(width.fitting for _, width in operands))
    own = {width.least for _, width in operands if lattice.category(width.least) == kind}
    if len(own) > 1 and DataType.DOUBLE in own:
        own.add(DataType.FLOAT)
    selects = _selects(tie, kind)
    # float64 is what numpy gives a constant by default, and float32 has range to spare.
    enough = (exact if selects else frozenset()) | (fitting & {DataType.FLOAT})
    narrow = min(own, key=lambda it: it.bitwidth) if kind == FLOATING and own else None
    if narrow and _resumes(tie, narrow, operands):
        enough |= fitting
    least = min(
        own & enough,
        key=lambda it: (it.bitwidth, it),
        default=lattice.promote(own) if own else promoted,
    )
    if kind == FLOATING and least not in fitting | exact and least.bitwidth < 32:
        least = DataType.FLOAT  # PyTorch would round integers to float16
    plain = of_type(least)
    if tie.node is not None and is_bounded(tie.node):
        fitting |= frozenset(FLOATS)
    return Width(least, plain.exact | exact if selects else plain.exact, plain.fitting | fitting)


def _selects(tie: Tie, kind: int) -> bool:
    """Whether any type that holds the operands gives the same results."""
    op_type = tie.node.op_type if tie.node else ""
    if kind == INTEGER:
        return op_type not in WRAPPING
    return op_type in _SELECTING or not tie.results


def _resumes(tie: Tie, narrow: DataType, operands: Sequence[tuple[ir.Value, Width]]) -> bool:
    """No framework promotes in a product, so a narrow factor is where a wide part has ended."""
    constants = (width for value, width in operands if constant_tensor(value) is not None)
    return is_standard(tie.node, *WEIGHTED) and all(narrow in it.exact for it in constants)
