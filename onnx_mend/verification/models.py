"""Models that can be run, and what is known of how exact their outputs can be."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable
from concurrent.futures import Future

import numpy as np
import onnx_ir as ir

from onnx_mend.execution.errors import RunError
from onnx_mend.execution.images import Image
from onnx_mend.execution.runner import Runner
from onnx_mend.execution.workers import Outputs
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph import nodes
from onnx_mend.ir_utils.shapes import grouped_query
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.verification import quantised_steps, taint
from onnx_mend.verification.comparison import (
    LOW_PRECISION_SLACK,
    Difference,
    compare_outputs,
    compare_values,
)
from onnx_mend.verification.quieting import quieted
from onnx_mend.verification.results import Array, Feeds
from onnx_mend.verification.ties import equal_up_to_ties

# The types that Shape takes in every opset.
PLAIN_TYPES = {None, *(dtype for dtype in ir.DataType if 1 <= dtype <= 13)}
# A few units in the last place of each type.
_NUDGES = {np.dtype(np.float16): 1 + 1e-3, np.dtype(np.float32): 1 + 4e-7}
_NOISE_MARGIN = 4
# These fail loudly at some sizes in any export, for reasons that the analysis does not state.
SELF_LIMITING = ("TopK", "Pad", "RotaryEmbedding", grouped_query.OP_TYPE)


class Executable:
    """A model as onnxruntime gets it. With `aside`, its runs leave the main process to another."""

    def __init__(self, image: Image, runner: Runner, aside: bool = False) -> None:
        self.image, self.runner, self._aside = image, runner, aside

    def start(self, feeds: Feeds | None, optimise: bool = False) -> Future[Outputs]:
        """Queues a run, or only the loading, and returns at once."""
        return self.runner.start(self.image, feeds, optimise, self._aside or optimise)

    def finish(self, started: Future[Outputs]) -> Outputs | RunError:
        """The outputs, or the error of a run that failed. Only the end of time is raised."""
        try:
            return self.runner.wait(started)
        except RunError as error:
            if error.kind == "time":
                raise
            return error

    def attempt(self, feeds: Feeds, optimise: bool = False) -> Outputs | RunError:
        """Starts a run and finishes it."""
        return self.finish(self.start(feeds, optimise))

    def run(self, feeds: Feeds, optimise: bool = False) -> Outputs:
        """The outputs. Raises RunError."""
        if isinstance(outputs := self.attempt(feeds, optimise), RunError):
            raise outputs
        return outputs

    def is_noise(
        self, difference: Difference, feeds: Feeds, outputs: Outputs | None = None
    ) -> bool:
        """Whether rounding alone moves the output as far: a tie in a sort, or a chaotic phase."""
        nudged = {
            name: np.asarray(array * _NUDGES[array.dtype], array.dtype)
            for name, array in feeds.items()
            if array.dtype in _NUDGES
        }
        if not nudged:
            return False
        plain, moved = outputs or self.attempt(feeds), self.attempt(feeds | nudged)
        if isinstance(plain, RunError) or isinstance(moved, RunError):
            return False
        return any(
            found.name == difference.name and _NOISE_MARGIN * found.excess >= difference.excess
            for found in compare_outputs(moved, plain)
        )


class ModelUnderTest(Executable):
    """A model with its analysis. With `quiet`, random operators are held at their means."""

    def __init__(
        self,
        model: ir.Model,
        runner: Runner,
        analysis: ShapeAnalysis | None = None,
        *,
        quiet: bool = False,
        aside: bool = False,
    ) -> None:
        self.as_written = Executable(runner.image_of(model), runner, aside)
        image = self.as_written.image
        super().__init__(quieted(image) if quiet else image, runner, aside)
        self.model, self.is_quiet = model, quiet
        # Without one, facts are found on demand, for the few values that are asked about.
        self.analysis = analysis or ShapeAnalysis(model)
        self._outputs = {value.name or "": value for value in model.graph.outputs}
        self.output_names = list(self._outputs)
        self.quantised_in_source: Collection[str] = ()
        """Outputs whose quantised operators a rewrite may have replaced by exact ones."""
        self.ranked_in_source: Collection[str] = ()
        """The same for operators that put entries in the order of their scores."""
        self.scaled_in_source: dict[str, str] = {}
        """The same for dynamic quantisation, each with the reason why it is inexact."""

    @functools.cached_property
    def random_outputs(self) -> dict[str, str]:
        """The outputs that change from run to run, each with the reason."""
        return {} if self.is_quiet else taint.random_outputs(self.model, self.analysis)

    @functools.cached_property
    def coarse_outputs(self) -> Collection[str]:
        """The outputs that come through half precision or quantisation."""
        own = taint.downstream(self.model, lambda it: taint.rounds_coarsely(it, self.analysis))
        return {*own, *self.quantised_in_source}

    @functools.cached_property
    def _ranked_outputs(self) -> Collection[str]:
        return {*taint.downstream(self.model, taint.ranks), *self.ranked_in_source}

    def inexact_outputs(self) -> dict[str, str]:
        """The outputs that other rows, padding or chance may change, each with the reason."""
        return self.scaled_in_source | taint.scaled_outputs(self.model) | self.random_outputs

    def node_named(self, name: str | None) -> ir.Node | None:
        """The node that an error names."""
        found = (node for node in nodes.all_nodes(self.model.graph) if node.name == name)
        return next(found, None) if name else None

    def caller_of(self, op_type: str | None) -> str | None:
        """The name of the first node of an operator."""
        return next(
            (it.name for it in nodes.model_nodes(self.model) if it.op_type == op_type), None
        )

    def is_own_limit(self, error: RunError) -> bool:
        """Whether an error is a limit of the architecture, such as the end of a table."""
        if (node := self.node_named(error.node)) is not None and node.op_type == "Gather":
            table, indices = map(self.analysis.fact, node.inputs)
            return table.static_shape is not None and indices.ints is None
        return any(error.op_type == it or f"{it} '" in str(error) for it in SELF_LIMITING)

    def output_shape(self, output: str) -> tuple[Dim, ...]:
        """An output's dims as the analysis knows them; none if it does not know the rank."""
        return self.analysis.fact(self._outputs[output]).shape or ()

    def producer_of(self, output: str) -> str | None:
        """The name of the node that gives an output."""
        node = self._outputs[output].producer() if output in self._outputs else None
        return node.name if node else None

    def slack(self, output: str) -> float:
        """The factor on the tolerances that an output's precision calls for."""
        return LOW_PRECISION_SLACK if output in self.coarse_outputs else 1

    def is_within_steps(self, output: str, actual: Array, expected: Array) -> bool:
        """Whether a quantised output is off by no more than another runtime's rounding."""
        return quantised_steps.is_within_steps(self._outputs[output], actual, expected)

    def difference(
        self, name: str, actual: object, expected: object, beside: Iterable[object] = ()
    ) -> Difference | None:
        """How two values of an output differ by more than this model's precision.

        `beside` has the other outputs of the expected run, where a ranking's scores may be.
        """
        found = compare_values(name, actual, expected)
        if found is not None and (slack := self.slack(name)) > 1:
            found = compare_values(name, actual, expected, slack)
        if found is not None and found.in_values and name in self._ranked_outputs:
            arrays = np.asarray(actual), np.asarray(expected)
            if arrays[0].dtype.kind in "fiu" and equal_up_to_ties(*arrays, beside, slack):
                return None
        return found
