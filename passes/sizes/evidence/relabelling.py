"""Signs that a static export's input dims were renamed by hand, while its outputs stayed static."""

from __future__ import annotations

import math

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.graph.annotations import is_made_up
from onnx_mend.ir_utils.graph.nodes import standard_nodes
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.batching.held import is_batch_name
from onnx_mend.passes.sizes.evidence.annotations import compare_annotations
from onnx_mend.passes.sizes.evidence.pins import broadcasts_a_length, is_pin, pinned_names
from onnx_mend.passes.sizes.operand_roles import ELEMENTWISE


def has_static_rows(model: ir.Model) -> bool:
    """Whether the outputs have only numbers and placeholders, and none of those is a batch."""
    firsts = (dim for value in model.graph.inputs for dim in (value.shape or ())[:1])
    rows = 0 if all(isinstance(it, int) for it in firsts) else 1
    return all(
        value.shape is not None
        and all(isinstance(it, int) for it in value.shape[:rows])
        and all(isinstance(it, int) or is_made_up(it.value or "unnamed") for it in value.shape)
        for value in model.graph.outputs
    )


def is_relabelled(analysis: ShapeAnalysis) -> bool:
    """Whether the outputs are static, and an annotation or a literal holds for one size alone."""
    if not has_static_rows(analysis.model):
        return False
    claims, names = compare_annotations(analysis), analysis.input_symbols.keys()
    if claims.declared_dynamic or traced_dims(analysis) >= names:
        return False
    false = (dim for dim, _ in claims.static_outputs if analysis.is_resolved(dim))
    if dims.symbols_of(*false):
        return True
    pins = [it for it in analysis.constraints if is_pin(it, analysis)]
    if any(broadcasts_a_length(it, analysis) for it in pins):
        return True
    # A dynamic export by dynamo declares `x[:16]` as 16 steps, too.
    is_stale = any(dims.bounds(dim)[1] == math.inf for dim, _ in claims.stale)
    if is_stale and not _resizes_at_once(analysis):
        return True
    held = pinned_names(pins)
    # One dim alone may be meant to broadcast, as a batch of 1 does against several beams.
    return len(names) > 1 and (held >= names or _loses_its_batch(analysis))


def _resizes_at_once(analysis: ShapeAnalysis) -> bool:
    """A model that begins by resizing its image takes any size, whatever it was exported at."""
    reached = {
        node.op_type
        for node in analysis.model.graph
        if any(dims.symbols_of(*analysis.fact(it).shape or ()) for it in node.inputs)
    }
    return reached - ELEMENTWISE - {"Shape", "Transpose"} == {"Resize"}


def traced_dims(analysis: ShapeAnalysis) -> frozenset[str]:
    """The dims that the graph reads one by one, as for `x.shape[1]`. A static export folds that."""
    picks = standard_nodes(analysis.model.graph, ("Gather",))
    facts = (analysis.fact(node.outputs[0]) for node in picks)
    return dims.symbols_of(*(dim for it in facts if it.shape == () for dim in it.dims or ()))


def _loses_its_batch(analysis: ShapeAnalysis) -> bool:
    """Whether the outputs lack the inputs' batch, although nothing sums or squeezes it away."""
    firsts = (name for name, (_, axis) in analysis.input_symbols.items() if axis == 0)
    batches = set(filter(is_batch_name, firsts))
    for value in analysis.model.graph.outputs:
        shape = analysis.fact(value).shape
        is_static = value.shape is not None and value.shape.is_static()
        if not is_static and (shape is None or not all(map(analysis.is_resolved, shape))):
            return False  # a placeholder may be the batch
        batches -= dims.symbols_of(*shape or ())
    for node in analysis.model.graph:
        if node.op_type.startswith(("Reduce", "Squeeze")) and node not in analysis.malformed:
            before, after = (analysis.fact(it[0]).shape or () for it in (node.inputs, node.outputs))
            batches -= {str(dim) for dim in before if dim not in after}
    return bool(batches)
