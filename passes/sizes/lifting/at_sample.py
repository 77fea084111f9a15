"""The model's shapes and constants as they were at export."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims.probes import Sample
from onnx_mend.ir_utils.graph.nodes import is_standard, optional_input
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Fact, fact_of_tensor
from onnx_mend.passes.sizes.constants.contents import SampleContents
from onnx_mend.passes.sizes.generators.terms import Array


class AtSample(ShapeAnalysis):
    """The analysis with each frozen dim at its number."""

    def __init__(self, analysis: ShapeAnalysis, sample: Mapping[str, int]) -> None:
        super().__init__(analysis.model, analysis.rules)
        self._sample = sample
        self._contents = SampleContents(self.fact, Sample({}), self.model.opset_imports.get("", 1))
        known = (dim for dim in analysis.sources if dims.symbols_of(dim) <= sample.keys())
        self.restored_sizes = set(map(Sample(sample).at, known))
        """The sizes that follow a frozen dim, as far as the first literal shapes let that show."""
        self.run()

    def declared_fact(self, value: ir.Value) -> Fact:
        fact = super().declared_fact(value)
        sizes = (dims.substitute(dim, self._sample) for dim in fact.shape or ())
        return fact if fact.shape is None else replace(fact, shape=tuple(sizes))

    def infer_node(self, node: ir.Node) -> None:
        """A NonZero of a constant has a known length."""
        super().infer_node(node)
        if is_standard(node, "NonZero") and (mask := self.operand(node, 0)) is not None:
            self.record(node.outputs[0], fact_of_tensor(ir.tensor(np.argwhere(mask).T.copy())))

    def shape(self, value: ir.Value | None) -> tuple[int, ...]:
        """Empty unless every dim is a number."""
        return self.fact(value).static_shape or ()

    def ranges(self, cut: ir.Node) -> list[range] | None:
        """The entries that a Slice takes along each axis."""
        taken = list(map(range, self.shape(cut.inputs[0])))
        starts, ends, axes, steps = (self.fact(optional_input(cut, at)).ints for at in range(1, 5))
        is_known = all(it is None or self.fact(it).ints for it in cut.inputs[1:])
        if not taken or not starts or not ends or not is_known or cut in self.malformed:
            return None
        for place, axis in enumerate(axes or range(len(starts))):
            taken[axis] = taken[axis][starts[place] : ends[place] : steps[place] if steps else 1]
        return taken

    def operand(self, node: ir.Node, index: int) -> Array | None:
        """The content of an input that depends on no data."""
        value = optional_input(node, index)
        return None if value is None else self._contents.of(value)
