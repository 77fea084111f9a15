"""Outputs whose dims are not what their author declared.

Either the tracer baked a size or a branch in, or the declaration is false. Both are common.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.annotations import claimed_dims, is_made_up
from onnx_mend.ir_utils.graph.nodes import is_standard, optional_input, upstream_values
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.sizes.engine.limits import is_periodic
from onnx_mend.passes.sizes.evidence.annotations import SizeAtExport

_MAKING = ("AffineGrid", "Col2Im", "ConstantOfShape", "Expand", "MaxUnpool", "Resize", "Tile")
_CUTTING = ("CenterCropPad", "DFT", "Resize", "Slice", "TopK")


def held_outputs(analysis: ShapeAnalysis) -> Iterator[SizeAtExport]:
    """Each input dim that an output is declared to follow, with the size at which it is held."""
    for value in analysis.model.graph.outputs:
        shape, node = analysis.fact(value).shape or (), value.producer()
        for dim, claim in zip(shape, claimed_dims(value, len(shape), analysis.input_symbols)):
            if node is None or claim is None or _most(claim) or (size := _most(dim)) < 2:
                continue
            if any(_holds(analysis, it, claim, size) for it in _above(node)):
                yield claim, size


def _most(dim: Dim) -> int:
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
        _most(new) > 1 and not _most(old) and dims.symbols_of(claim) <= dims.symbols_of(old)
        for old, new in zip(before, after)
    )


def pinched_outputs(analysis: ShapeAnalysis) -> Iterator[tuple[ir.Value, int, ir.Node]]:
    """Output axes with a name of their own, such as `frames`, that a Resize or a Pad fixes."""
    for value in analysis.model.graph.outputs:
        shape, node, declared = analysis.fact(value).shape or (), value.producer(), value.shape
        if node is None or declared is None or len(declared) != len(shape):
            continue
        claims = claimed_dims(value, len(shape), analysis.input_symbols)
        for axis, (dim, name, claim) in enumerate(zip(shape, declared, claims)):
            is_named = claim is None and not is_made_up(getattr(name, "value", None) or "")
            if is_named and isinstance(dim, int) and dim > 1:
                pinching = (it for it in _above(node) if _pinches(analysis, it, shape, axis))
                yield from ((value, axis, it) for it in itertools.islice(pinching, 1))


def _pinches(analysis: ShapeAnalysis, node: ir.Node, output: Sequence[Dim], axis: int) -> bool:
    """Whether the node gives one size to that axis, which grew with the input until then."""
    if not is_standard(node, "Pad", "Resize"):
        return False
    before, after = (analysis.fact(it).shape or () for it in (node.inputs[0], node.outputs[0]))
    if not len(before) == len(after) == len(output) or _most(before[axis]):
        return False
    # A model that begins by resizing its image has maps of one size on purpose.
    return after[axis] == output[axis] if node.op_type == "Resize" else bool(_most(after[axis]))


def poured_outputs(analysis: ShapeAnalysis) -> Iterator[tuple[ir.Value, Dim, ir.Node]]:
    """Outputs that are declared to have the batch's rows, and have `batch*h*w // 960` of them."""
    for value in analysis.model.graph.outputs:
        shape, node = analysis.fact(value).shape or (), value.producer()
        rows, claim = shape[:1], claimed_dims(value, len(shape), analysis.input_symbols)[:1]
        if node and rows and claim[0] and _is_poured_with(rows[0], claim[0]):
            views = (it for it in _above(node) if is_standard(it, "Reshape"))
            pouring = (it for it in views if -1 in (analysis.fact(it.inputs[1]).dims or ()))
            first = [it for it in pouring if rows[0] in (analysis.fact(it.outputs[0]).shape or ())]
            yield from ((value, rows[0], it) for it in first[-1:])


def _is_poured_with(rows: Dim, batch: Dim) -> bool:
    atom = None if isinstance(rows, int) else rows.atom
    if atom is None or atom.kind != "floordiv" or not isinstance(atom.args[1], int):
        return False
    return not isinstance(dims.divide_exactly(atom.args[0], batch), int | None)


def short_outputs(analysis: ShapeAnalysis) -> Iterator[Limit]:
    """Where an output is as long as declared, if a crop to that length can only leave it shorter.

    Such a crop is what a tracer keeps of `pad(y) if len(y) < n else y[:n]`.
    """
    for value in analysis.model.graph.outputs:
        shape, node = analysis.fact(value).shape or (), value.producer()
        for dim, claim in zip(shape, claimed_dims(value, len(shape), analysis.input_symbols)):
            if node and claim and is_periodic(claim - dim) and dims.is_at_most(dim, claim):
                crops = (it for it in _above(node) if _is_idle_crop(analysis, it, dim, claim))
                yield from (Limit(dim, "==", claim, it.name) for it in itertools.islice(crops, 1))


def _is_idle_crop(analysis: ShapeAnalysis, node: ir.Node, length: Dim, end: Dim) -> bool:
    if not is_standard(node, "Slice"):
        return False
    ends = analysis.fact(optional_input(node, 2)).elements or ()
    return end in ends and length in (analysis.fact(node.inputs[0]).shape or ())


def _above(node: ir.Node) -> Iterable[ir.Node]:
    """The node, and all that it reads from."""
    return filter(None, dict.fromkeys([node, *(it.producer() for it in upstream_values(node))]))
