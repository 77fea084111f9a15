"""Signs that a static export's input dims were renamed by hand, while its outputs stayed static."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.graph.annotations import is_made_up
from onnx_mend.ir_utils.graph.nodes import standard_nodes
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.batching.held import is_batch_name
from onnx_mend.passes.sizes.evidence.annotations import compare_annotations
from onnx_mend.passes.sizes.evidence.pins import is_pin, pinned_names


def has_unnamed_outputs(model: ir.Model) -> bool:
    """Whether the outputs' dims are all numbers, or the placeholders of a failed inference."""
    return all(
        value.shape is not None
        and all(isinstance(it, int) or is_made_up(it.value or "unnamed") for it in value.shape)
        for value in model.graph.outputs
    )


def is_relabelled(analysis: ShapeAnalysis) -> bool:
    """Whether a static output is false at other sizes, or a literal keeps it from being so."""
    if not has_unnamed_outputs(analysis.model) or not _has_static_rows(analysis):
        return False
    claims, names = compare_annotations(analysis), analysis.input_symbols.keys()
    if claims.declared_dynamic or traced_dims(analysis) >= names:
        return False
    false = (dim for dim, _ in claims.static_outputs if analysis.is_resolved(dim))
    if dims.symbols_of(*false):
        return True
    held = pinned_names(it for it in analysis.constraints if is_pin(it, analysis))
    # One dim alone may be meant to broadcast, as a batch of 1 does against several beams.
    return len(names) > 1 and (held >= names or _loses_its_batch(analysis))


def traced_dims(analysis: ShapeAnalysis) -> frozenset[str]:
    """The dims that the graph reads one by one, as for `x.shape[1]`. A static export folds that."""
    picks = standard_nodes(analysis.model.graph, ("Gather",))
    facts = (analysis.fact(node.outputs[0]) for node in picks)
    return dims.symbols_of(*(dim for it in facts if it.shape == () for dim in it.dims or ()))


def _has_static_rows(analysis: ShapeAnalysis) -> bool:
    """A dynamic export has placeholders too, but then its rows follow the inputs'."""
    outputs = analysis.model.graph.outputs
    if all(isinstance(dim, int) for value in outputs for dim in list(value.shape or ())[:1]):
        return True
    rows = ((analysis.fact(value).shape or (0,))[0] for value in outputs)
    return all(isinstance(it, int) and it > 0 for it in rows) and not traced_dims(analysis)


def _loses_its_batch(analysis: ShapeAnalysis) -> bool:
    """Whether the inputs have a batch, which the outputs lack although nothing sums over it."""
    firsts = (name for name, (_, axis) in analysis.input_symbols.items() if axis == 0)
    batches = set(filter(is_batch_name, firsts))
    for node in analysis.model.graph:
        if node.op_type.startswith("Reduce") and node not in analysis.malformed:
            before, after = (analysis.fact(it[0]).shape for it in (node.inputs, node.outputs))
            batches -= {*map(dims.symbol_name, before or ())} - {
                *map(dims.symbol_name, after or ())
            }
    return bool(batches)
