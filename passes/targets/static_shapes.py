"""Finds what keeps a model from a target that takes static shapes only."""

from __future__ import annotations

import shlex
from collections.abc import Iterable

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import is_used, required_inputs
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis

_USUAL_LENGTH = 64


def dynamic_inputs(model: ir.Model) -> list[ir.Value]:
    """The inputs of which a dim is no number."""
    shaped = (value for value in required_inputs(model) if value.shape is not None)
    return [value for value in shaped if not all(map(_is_size, value.shape or ()))]


def shape_flags(inputs: Iterable[ir.Value]) -> str:
    """The flags that fix every dim: one that first comes on axis 0 at 1, and the others longer."""
    chosen: dict[str, int] = {}
    words = []
    for value in inputs:
        sizes = []
        for axis, dim in enumerate(value.shape or ()):
            usual = _USUAL_LENGTH if axis else 1
            name = getattr(dim, "value", None)
            sizes.append(
                dim if _is_size(dim) else chosen.setdefault(name, usual) if name else usual
            )
        words += ["--input-shape", f"{value.name}:{','.join(map(str, sizes))}"]
    return shlex.join(words)


def starts_dynamic_dims(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether the node makes a tensor of a dynamic shape from tensors of static ones."""

    def are_static(values: Iterable[ir.Value]) -> bool:
        facts = map(analysis.fact, values)
        return all((fact.item or fact).static_shape is not None for fact in facts)

    return are_static(filter(None, node.inputs)) and not are_static(filter(is_used, node.outputs))


def _is_size(dim: object) -> bool:
    return isinstance(dim, int) and dim >= 0
