"""Decoders with a cache, of which a tracer kept one step's mask or one step's positions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard, produced_by, required_inputs, standard_nodes
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.rules.dynamic_exports import FIXED_START, OPEN_ATTENTION
from onnx_mend.passes.sizes.operand_roles import ELEMENTWISE, PRODUCTS
from onnx_mend.passes.sizes.traced.suspicion import Suspicion

_AS_AN_INPUT = "an export that takes the positions as an input has no such number"
_LARGEST_OFFSET = 2  # BART and RoBERTa leave out the first two rows of their tables


class _Step(NamedTuple):
    """The attention of `new` tokens to themselves and to `past` cached ones."""

    softmax: ir.Node
    new: Dim
    past: Dim
    has_mask: bool


def lost_masks(analysis: ShapeAnalysis) -> Iterator[Suspicion]:
    """`if seq > 1: mask = ...` leaves no mask in a step that was traced for one token."""
    for softmax, new, _, has_mask in _steps(analysis):
        if not has_mask:
            message = "each new token attends to the later ones too"
            one = Limit(new, "<=", 1, softmax.name)
            yield Suspicion(softmax, "traced-branch", OPEN_ATTENTION, message, [new], one)
            return


def baked_starts(analysis: ShapeAnalysis) -> Iterator[Suspicion]:
    """A `start_pos` that was a Python number gives every step the positions of the traced one."""
    step = next(_steps(analysis), None)
    if step is None:
        return
    for node in standard_nodes(analysis.model.graph, ("Add", "Range", "Slice")):
        starts = () if node in analysis.malformed else _starts(analysis, node, step.new)
        for start in (it for it in starts if isinstance(it, int) and it > _LARGEST_OFFSET):
            message = f"its positions start at {start}, whatever {step.past} is ({_AS_AN_INPUT})"
            yield Suspicion(node, "baked-count", FIXED_START, message, [step.past])
            return


def _steps(analysis: ShapeAnalysis) -> Iterator[_Step]:
    """A streaming encoder has a cache too, and takes no tokens."""
    facts = map(analysis.fact, required_inputs(analysis.model))
    tokens = {it.shape[-1] for it in facts if it.shape and it.dtype and it.dtype.is_integer()}
    for node in standard_nodes(analysis.model.graph, ("Softmax",)) if tokens else ():
        terms = list(_terms(analysis, node))
        products = [it for it in terms if produced_by(it, *PRODUCTS)]
        for scores in products[:1]:
            *_, new, total = 0, 0, *(analysis.fact(scores).shape or ())
            past = total - new
            if new in tokens and past != new and dims.symbol_name(past) in analysis.input_symbols:
                yield _Step(node, new, past, has_mask=terms != products)


def _starts(analysis: ShapeAnalysis, node: ir.Node, count: Dim) -> Iterator[Dim]:
    """Where the node begins, if it counts or cuts so many positions."""
    entries = [analysis.fact(it).dims or () for it in node.inputs]
    if node.op_type != "Add":
        bounds = entries[:2] if node.op_type == "Range" else entries[1:3]
        yield from (it[0] for it in zip(*bounds) if it[-1] - it[0] == count)
        return
    for positions, offset in zip(node.inputs, entries[::-1]):
        counter = produced_by(positions, "Range")
        if counter is not None and list(_starts(analysis, counter, count)) == [0]:
            yield from offset


def _terms(analysis: ShapeAnalysis, softmax: ir.Node) -> Iterator[ir.Value]:
    """Its scores and masks. That of the padding is one row for all queries, and is left out."""
    values = list(filter(None, softmax.inputs))
    for value in values:
        shape, node = analysis.fact(value).shape, value.producer()
        is_one_row = shape is not None and shape[-2:-1] in ((), (1,))
        if is_one_row or is_standard(node, "ConstantOfShape"):
            continue
        if node is None or not is_standard(node, "Expand", "Reshape", *ELEMENTWISE):
            yield value
            continue
        operands = node.inputs if node.op_type in ELEMENTWISE else node.inputs[:1]
        values += (it for it in operands if it is not None and it not in values)
