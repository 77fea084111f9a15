"""Signs that a static export's input dims were renamed by hand, while its outputs stayed static."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.graph.nodes import optional_input, standard_nodes
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.batching.held import is_batch_name
from onnx_mend.passes.sizes.evidence.annotations import compare_annotations
from onnx_mend.passes.sizes.evidence.pins import is_pin, pinned_names

_TARGETS = {"Reshape": 1, "Resize": 3}


def has_static_outputs(model: ir.Model) -> bool:
    """Whether every output is declared with numbers alone."""
    return all(value.shape is not None and value.shape.is_static() for value in model.graph.outputs)


def is_relabelled(analysis: ShapeAnalysis) -> bool:
    """Whether a static output is false at other sizes, or a literal keeps it from being so."""
    if not has_static_outputs(analysis.model):
        return False
    claims, names = compare_annotations(analysis), analysis.input_symbols.keys()
    if claims.declared_dynamic or traced_dims(analysis) >= names:
        return False
    false = (dim for dim, _ in claims.static_outputs if analysis.is_resolved(dim))
    if dims.symbols_of(*false):
        return True
    held = pinned_names(it for it in analysis.constraints if is_pin(it, analysis))
    # One dim alone may be meant to broadcast, as a batch of 1 does against several beams.
    is_held = held >= names or any(map(is_batch_name, held)) or _loses_rows(analysis)
    return is_held and len(names) > 1


def traced_dims(analysis: ShapeAnalysis) -> frozenset[str]:
    """The dims that the graph reads one by one, as for `x.shape[1]`. A static export folds that."""
    picks = standard_nodes(analysis.model.graph, ("Gather",))
    facts = (analysis.fact(node.outputs[0]) for node in picks)
    return dims.symbols_of(*(dim for it in facts if it.shape == () for dim in it.dims or ()))


def _loses_rows(analysis: ShapeAnalysis) -> bool:
    """Whether a literal shape has a number in the batch's place, as `x.view(1, -1)` has."""
    for node in standard_nodes(analysis.model.graph, _TARGETS):
        first = (analysis.fact(node.inputs[0]).shape or (1,))[0]
        target = analysis.fact(optional_input(node, _TARGETS[node.op_type])).ints or ()
        is_whole = len(target) > 1 and "axes" not in node.attributes
        if is_whole and target[0] > 0 and is_batch_name(dims.symbol_name(first) or ""):
            return True
    return False
