"""Outputs that their author declared to follow an input dim, and that a literal holds at one size.

Either the tracer baked that size in, or the declaration is false. Both are common.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.annotations import claimed_dims
from onnx_mend.ir_utils.graph.nodes import is_standard, nodes_above
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.sizes.evidence.annotations import SizeAtExport

_MAKING = ("AffineGrid", "Col2Im", "ConstantOfShape", "Expand", "MaxUnpool", "Resize", "Tile")
_CUTTING = ("CenterCropPad", "DFT", "Pad", "Resize", "Slice", "TopK")


def held_outputs(analysis: ShapeAnalysis) -> Iterator[SizeAtExport]:
    """Each such declared dim, with the size at which it is held."""
    for value in analysis.model.graph.outputs:
        shape = analysis.fact(value).shape or ()
        for dim, claim in zip(shape, claimed_dims(value, len(shape), analysis.input_symbols)):
            if claim is None or most(claim) or (size := most(dim)) < 2:
                continue
            if any(_holds(analysis, it, claim, size) for it in nodes_above(value)):
                yield claim, size


def most(dim: Dim) -> int:
    """The size past which the dim does not grow, or 0."""
    most = dims.bounds(dim)[1]
    return 0 if most == math.inf else int(most)


def _holds(analysis: ShapeAnalysis, node: ir.Node, claim: Dim, size: int) -> bool:
    """Whether the node stops the declared dim from growing, or makes an axis of that size."""
    if not is_standard(node, *_MAKING, *_CUTTING):
        return False
    before, after = (analysis.fact(it).shape or () for it in (node.inputs[0], node.outputs[0]))
    if node.op_type in _MAKING and after.count(size) > before.count(size):
        return True
    return node.op_type in _CUTTING and any(
        most(new) > 1 and not most(old) and dims.symbols_of(claim) <= dims.symbols_of(old)
        for old, new in zip(before, after)
    )
