"""What verification keeps of a model before the passes edit it in place."""

from __future__ import annotations

from collections.abc import Collection
from concurrent.futures import Future

import numpy as np
import onnx_ir as ir

from onnx_mend.execution.errors import RunError
from onnx_mend.execution.runner import Runner
from onnx_mend.execution.workers import Outputs
from onnx_mend.ir_utils.nodes import model_nodes
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.verification import taint
from onnx_mend.verification.grouped_query import growing_caches
from onnx_mend.verification.models import Executable, ModelUnderTest, unquietable_node


class Original(Executable):
    """The model's bytes, with its random operators held at their means, and a few facts."""

    def __init__(self, model: ir.Model, runner: Runner, is_mended: bool = False) -> None:
        self.is_mended = is_mended
        """Whether it had to be mended to load, so that its outputs are not known to be true."""
        self.op_types = {node.op_type for node in model_nodes(model)}
        may_be_random = not self.op_types.isdisjoint(taint.MAY_BE_RANDOM)
        analysis = ShapeAnalysis(model)
        self.random_outputs = taint.random_outputs(model, analysis) if may_be_random else {}
        node = unquietable_node(model) if self.random_outputs else None
        self.unquietable = node and f"{taint.describe_node(node)} cannot be held still"
        self.is_quiet = bool(self.random_outputs) and node is None
        is_quantised = any(map(taint.quantises, model_nodes(model)))
        self.quantised_outputs = set(
            taint.downstream(model, taint.quantises) if is_quantised else ()
        )
        self.opset = model.opset_imports.get("")
        self.output_names = [value.name or "" for value in model.graph.outputs]
        self.input_shapes = {value.name: tuple(value.shape or ()) for value in model.graph.inputs}
        self.cache_limits = list(growing_caches(model))
        self.stacked_outputs: Collection[str] = ()
        """The outputs to which the repair gave a first axis, for the batch."""
        image = ModelUnderTest(model, runner, analysis, quiet=self.is_quiet).image
        super().__init__(image, runner, aside=True)

    def finish(self, started: Future[Outputs]) -> Outputs | RunError:
        if isinstance(outputs := super().finish(started), RunError):
            return outputs
        return outputs | {name: np.expand_dims(outputs[name], 0) for name in self.stacked_outputs}

    @property
    def can_be_compared(self) -> bool:
        """Whether some output is the same in every run."""
        return self.is_quiet or not self.random_outputs.keys() >= set(self.output_names)
