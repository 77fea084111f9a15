"""What verification keeps of a model before the passes edit it in place."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable
from concurrent.futures import Future

import numpy as np
import onnx_ir as ir

from onnx_mend.execution.errors import RunError
from onnx_mend.execution.runner import Runner
from onnx_mend.execution.workers import Outputs
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.graph.nodes import model_nodes
from onnx_mend.ir_utils.graph.stored_limits import stored_limits
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.grouped_query import growing_caches
from onnx_mend.verification import taint
from onnx_mend.verification.cost import RunCost
from onnx_mend.verification.feeds import FeedMaker
from onnx_mend.verification.models import Executable
from onnx_mend.verification.options import VerifyOptions
from onnx_mend.verification.quieting import quieted, unquietable_node
from onnx_mend.verification.results import Feeds
from onnx_mend.verification.sizes.space import SizeSpace


class Original(Executable):
    """The model's bytes, with its random operators held at their means, and a few facts."""

    def __init__(self, model: ir.Model, runner: Runner, is_mended: bool = False) -> None:
        self.is_mended = is_mended
        """Whether it had to be mended to load, so that its outputs are not known to be true."""
        nodes = list(model_nodes(model))
        self.op_types = {node.op_type for node in nodes}
        may_be_random = not self.op_types.isdisjoint(taint.MAY_BE_RANDOM)
        analysis = ShapeAnalysis(model)
        self.random_outputs = taint.random_outputs(model, analysis) if may_be_random else {}
        node = unquietable_node(model) if self.random_outputs else None
        self.unquietable = node and f"{taint.describe_node(node)} cannot be held still"
        self.is_quiet = bool(self.random_outputs) and node is None
        is_quantised = any(map(taint.quantises, nodes))
        self.quantised_outputs = set(
            taint.downstream(model, taint.quantises) if is_quantised else ()
        )
        self.scaled_outputs = taint.scaled_outputs(model) if is_quantised else {}
        is_ranked = not self.op_types.isdisjoint(taint.RANKING)
        self.ranked_outputs = set(taint.downstream(model, taint.ranks) if is_ranked else ())
        self.opset = model.opset_imports.get("")
        self.output_names = [value.name or "" for value in model.graph.outputs]
        self.input_shapes = {value.name: tuple(value.shape or ()) for value in model.graph.inputs}
        self.cache_limits = list(growing_caches(model))
        self.stacked_outputs: Collection[str] = ()
        """The outputs to which the repair gave a first axis, for the batch."""
        self.is_static = all(
            it.shape is not None and it.shape.is_static() for it in model.graph.inputs
        )
        image = dataclasses.replace(runner.image_of(model), spares_a_core=self.is_static)
        super().__init__(quieted(image) if self.is_quiet else image, runner, aside=True)
        self._ahead: list[tuple[Feeds, Future[Outputs]]] = []

    def run_ahead(
        self, analysis: ShapeAnalysis, limits: Iterable[Limit], options: VerifyOptions
    ) -> None:
        """Starts the runs at ordinary sizes that the checks of a healthy model will ask for.

        The analysis is of the result before cleanup. If that changes the feeds, these go unused.
        """
        sizes = SizeSpace(analysis, [*limits, *stored_limits(analysis.model)]).new_sizes()
        maker, cost = FeedMaker(analysis, options), RunCost(analysis)
        for seed, chosen in enumerate(sizes):
            if maker.obstacle is None and cost.too_costly(chosen) is None:
                feeds = maker.make(chosen, seed)
                self._ahead.append((feeds, super().start(feeds)))

    @property
    def is_running_ahead(self) -> bool:
        """Whether runs have been started that no check has asked for yet."""
        return bool(self._ahead)

    def stop_running_ahead(self) -> None:
        """Drops the runs that have not begun. A slow model will not be asked for them all."""
        while self._ahead and self._ahead[-1][1].cancel():
            self._ahead.pop()

    def start(self, feeds: Feeds | None, optimise: bool = False) -> Future[Outputs]:
        if self._ahead and feeds is not None and not optimise:
            guessed, started = self._ahead.pop(0)
            if _are_equal(guessed, feeds):
                return started
        return super().start(feeds, optimise)

    def finish(self, started: Future[Outputs]) -> Outputs | RunError:
        if isinstance(outputs := super().finish(started), RunError):
            return outputs
        return outputs | {name: np.expand_dims(outputs[name], 0) for name in self.stacked_outputs}

    @property
    def can_be_compared(self) -> bool:
        """Whether some output is the same in every run."""
        return self.is_quiet or not self.random_outputs.keys() >= set(self.output_names)


def _are_equal(first: Feeds, second: Feeds) -> bool:
    return first.keys() == second.keys() and all(
        array.dtype == second[name].dtype and np.array_equal(array, second[name])
        for name, array in first.items()
    )
