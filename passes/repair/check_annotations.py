"""The pass that finds annotations which the analysis proves false."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.dims.probes import Sample
from onnx_mend.ir_utils.graph.annotations import claimed_dims, forget_claims
from onnx_mend.ir_utils.graph.nodes import bodies, computed_values, standard_nodes
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.doubts import never_equal
from onnx_mend.passes.base import Pass, PassContext


@dataclass
class CheckAnnotations(Pass):
    """Reports false output and value_info dims, and withdraws the sizes that annotations claim."""

    name: ClassVar[str] = "check-annotations"
    preserves_analysis: ClassVar[bool] = True

    def run(self, model: ir.Model, context: PassContext) -> bool:
        """One false claim discredits the rest: those that cannot be checked go with it."""
        judge = _Judge(context.analysis(model), context)
        false = [value for value in computed_values(model.graph) if judge.is_false(value)]
        false += [value for value in _changing_states(judge.analysis) if value not in false]
        if not false:
            return False
        value = min(false, key=lambda value: not value.is_graph_output())
        fact, producer = judge.analysis.fact(value), value.producer()
        more = f", and {len(false) - 1} more are false" if len(false) > 1 else ""
        truth = ",".join(str(d) if judge.analysis.is_resolved(d) else "?" for d in fact.shape or ())
        context.report_repair(
            "false-annotation",
            producer,
            f"{value.name} is declared {value.shape} and is [{truth}]{more}",
        )
        forget_claims(model)
        return True


def _changing_states(analysis: ShapeAnalysis) -> Iterator[ir.Value]:
    """The inputs of Loop bodies that declare a number for a dim which each trip changes."""
    for loop in standard_nodes(analysis.model.graph, {"Loop"}):
        for body in bodies(loop):
            for state, following in zip(body.inputs[2:], body.outputs[1:]):
                before, after = (analysis.fact(it).shape or () for it in (state, following))
                if any(
                    isinstance(claim, int) and never_equal(old, new)
                    for claim, old, new in zip(state.shape or (), before, after)
                ):
                    yield state


class _Judge:
    def __init__(self, analysis: ShapeAnalysis, context: PassContext) -> None:
        self.analysis = analysis
        self._far = Sample({})
        self._fixed = {str(x.left): x.right for x in context.limits if x.relation == "=="}
        self._verdicts: dict[object, bool] = {}

    def is_false(self, value: ir.Value) -> bool:
        declared = value.shape
        shape = None if declared is None else self.analysis.fact(value).shape
        if declared is None or shape is None:
            return False
        if len(declared) == 0 and not value.is_graph_output() and dims.product(shape) == 1:
            return False  # builders write an empty shape for one number, in whatever rank
        key = (shape, *(dim if isinstance(dim, int) else dim.value for dim in declared))
        if key not in self._verdicts:
            claims = claimed_dims(value, len(shape), self.analysis.input_symbols)
            self._verdicts[key] = (
                len(shape) != len(declared)
                or any(isinstance(dim, int) and dim < 0 for dim in declared)
                or any(map(self._contradicts, shape, claims))
            )
        return self._verdicts[key]

    def _contradicts(self, dim: Dim, claim: Dim | None) -> bool:
        if claim is None or not self.analysis.is_resolved(dim):
            return False
        dim, claim = (dims.substitute(side, self._fixed) for side in (dim, claim))
        first, second = dims.symbols_of(dim), dims.symbols_of(claim)
        # Dims of different inputs may be equal by a convention that the graph does not show.
        is_comparable = not first or not second or first == second
        return is_comparable and not self._far.agree(dim, claim)
