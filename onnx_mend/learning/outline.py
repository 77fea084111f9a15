"""The inputs and outputs that a dynamic model is to have."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import computed_values, required_inputs
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.learning.formulas import Sizes
from onnx_mend.passes.inputs.interface import set_dim


@dataclass(frozen=True)
class Outline:
    """The dims of each input, and the names of the outputs."""

    inputs: Mapping[str, tuple[Dim, ...]]
    outputs: Sequence[str]

    @classmethod
    def of(cls, model: ir.Model) -> Outline:
        """The outline that a model declares."""
        analysis = ShapeAnalysis(model)
        inputs = {it.name or "": analysis.declared_fact(it).shape for it in required_inputs(model)}
        outputs = [it.name or "" for it in model.graph.outputs]
        return cls({name: shape or () for name, shape in inputs.items()}, outputs)

    @property
    def names(self) -> list[str]:
        """The dynamic dims."""
        found = (dims.symbol_name(dim) for shape in self.inputs.values() for dim in shape)
        return list(dict.fromkeys(filter(None, found)))

    def shapes(self, sizes: Sizes) -> dict[str, tuple[int, ...]]:
        """The shape of each input at these sizes."""
        return {
            name: tuple(dims.evaluate(dim, sizes) for dim in shape)
            for name, shape in self.inputs.items()
        }

    def sizes(self, shapes: Mapping[str, Sequence[object]]) -> dict[str, int]:
        """The dims that these shapes of the inputs give as numbers."""
        return {
            dim_name: size
            for name, shape in self.inputs.items()
            for dim, size in zip(shape, shapes.get(name, ()))
            if (dim_name := dims.symbol_name(dim)) and isinstance(size, int)
        }

    def name_dims(self, model: ir.Model, sizes: Sizes | None = None) -> None:
        """Gives a model's inputs these dims, or the numbers that they are at some sizes."""
        shapes = self.inputs if sizes is None else self.shapes(sizes)
        for value in (it for it in model.graph.inputs if it.name in shapes):
            value.shape = ir.Shape([None] * len(shapes[value.name or ""]))
            for axis, dim in enumerate(shapes[value.name or ""]):
                set_dim(value, axis, dims.symbol_name(dim) or dim)

    def dynamic_axes(self) -> dict[str, dict[int, str]]:
        """The dims as an exporter takes them."""
        return {
            name: {axis: str(dim) for axis, dim in enumerate(shape) if not isinstance(dim, int)}
            for name, shape in self.inputs.items()
        }

    def request(self) -> dict[str, list[int | str]]:
        """The shapes that ask a repair for these dims."""
        return {
            name: [dim if isinstance(dim, int) else str(dim) for dim in shape]
            for name, shape in self.inputs.items()
        }


def forget_shapes(model: ir.Model) -> None:
    """An exporter's shapes hold at its own sizes. Only the outputs keep their ranks."""
    for value in computed_values(model.graph):
        is_kept = value.is_graph_output() and value.shape is not None
        value.shape = ir.Shape([None] * len(value.shape or ())) if is_kept else None
