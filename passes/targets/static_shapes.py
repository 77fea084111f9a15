"""Finds what keeps a model from a target that takes static shapes only."""

from __future__ import annotations

import shlex
from collections.abc import Iterable

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims.search import Wish
from onnx_mend.ir_utils.graph.nodes import is_used, required_inputs
from onnx_mend.ir_utils.graph.stored_limits import stored_limits
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.conditions import condition_tiers, strictest_met

_USUAL_LENGTH = 64


def dynamic_inputs(model: ir.Model) -> list[ir.Value]:
    """The inputs of which a dim is no number."""
    shaped = (value for value in required_inputs(model) if value.shape is not None)
    return [value for value in shaped if not all(map(_is_size, value.shape or ()))]


def shape_flags(analysis: ShapeAnalysis, limits: Iterable[Limit]) -> str:
    """Flags that fix every dim at a valid size: near 1 if it first comes on axis 0, else longer."""
    shapes = {it.name: analysis.fact(it).shape or () for it in dynamic_inputs(analysis.model)}
    wishes: dict[str, Wish] = {}
    for shape in shapes.values():
        for axis, dim in enumerate(shape):
            for name in sorted(dims.symbols_of(dim)):
                wishes.setdefault(name, Wish(_USUAL_LENGTH if axis else 1))
    tiers = condition_tiers(analysis, wishes, [*limits, *stored_limits(analysis.model)], {})
    sizes = strictest_met(tiers, wishes).solve(wishes) or {}
    words = []
    for input_name, shape in shapes.items():
        numbers = (str(dims.evaluate(dim, sizes)) for dim in shape)
        words += ["--input-shape", f"{input_name}:{','.join(numbers)}"]
    return shlex.join(words)


def starts_dynamic_dims(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether the node makes a tensor of a dynamic shape from tensors of static ones."""

    def are_static(values: Iterable[ir.Value]) -> bool:
        facts = map(analysis.fact, values)
        return all((fact.item or fact).static_shape is not None for fact in facts)

    return are_static(filter(None, node.inputs)) and not are_static(filter(is_used, node.outputs))


def _is_size(dim: object) -> bool:
    return isinstance(dim, int) and dim >= 0
