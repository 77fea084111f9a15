"""A model under test."""

from __future__ import annotations

import functools
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.editing import all_nodes
from onnx_mend.ir_utils.errors import WriteError
from onnx_mend.ir_utils.files import write_scratch
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.verification import influence
from onnx_mend.verification.comparison import (
    LOW_PRECISION_SLACK,
    Difference,
    compare_outputs,
    compare_values,
)
from onnx_mend.verification.results import Feeds
from onnx_mend.verification.runner import Outputs, RunError, Runner

_NUDGE = 1 + 4e-7  # a few units in the last place of a float32
_NOISE_MARGIN = 4
# These fail loudly at some sizes in any export, for reasons that the analysis does not state.
_SELF_LIMITING = ("TopK", "Pad", "RotaryEmbedding", "GroupQueryAttention")


class Subject:
    """A model, its file, and what is known of how exact its outputs can be."""

    def __init__(self, model: ir.Model, runner: Runner, analysis: ShapeAnalysis | None = None):
        self.model, self.runner = model, runner
        # Without one, facts are found on demand, for the few values that are asked about.
        self.analysis = analysis or ShapeAnalysis(model)

    @functools.cached_property
    def path(self) -> Path:
        """The model as a file."""
        return write_scratch(self.model, self.runner.new_folder())

    @functools.cached_property
    def random_outputs(self) -> dict[str, ir.Node]:
        """The outputs that change from run to run, each with a node that causes it."""
        return influence.downstream(self.model, lambda n: influence.is_random(n, self.analysis))

    @property
    def is_all_random(self) -> bool:
        """Whether chance has a part in every output."""
        return bool(self.random_outputs) and all(
            value.name in self.random_outputs for value in self.model.graph.outputs
        )

    def node_named(self, name: str | None) -> ir.Node | None:
        """The node that an error names."""
        return next((it for it in all_nodes(self.model.graph) if name and it.name == name), None)

    def is_own_limit(self, error: RunError) -> bool:
        """Whether an error is a limit of the architecture, such as the end of a table."""
        if (node := self.node_named(error.node)) is not None and node.op_type == "Gather":
            table, indices = map(self.analysis.fact, node.inputs)
            return table.static_shape is not None and indices.ints is None
        return error.op_type in _SELF_LIMITING

    def output_shape(self, output: str) -> tuple[Dim, ...]:
        """An output's dims as the analysis knows them; none if it does not know the rank."""
        value = next(value for value in self.model.graph.outputs if value.name == output)
        return self.analysis.fact(value).shape or ()

    def producer_of(self, output: str) -> str | None:
        """The name of the node that gives an output."""
        values = (value for value in self.model.graph.outputs if value.name == output)
        return next((node.name for value in values if (node := value.producer())), None)

    def inexact_outputs(self) -> dict[str, str]:
        """The outputs that other rows, padding or chance may change, each with the reason."""
        quantised = influence.downstream(self.model, influence.quantises_dynamically)
        return {
            name: f"{describe_node(node)} {cause}"
            for nodes, cause in (
                (quantised, "takes its scale from the whole input"),
                (self.random_outputs, "is random"),
            )
            for name, node in nodes.items()
        }

    def run(self, feeds: Feeds, optimise: bool = False) -> Outputs:
        """The outputs. Raises RunError."""
        return self.runner.run(self.path, feeds, optimise)

    def attempt(self, feeds: Feeds, optimise: bool = False) -> Outputs | RunError:
        """The outputs, or the error of a run that failed. Only the end of time is raised."""
        try:
            return self.run(feeds, optimise)
        except RunError as error:
            if error.kind == "time":
                raise
            return error

    def extended(self, outputs: Iterable[str], nodes: Iterable[onnx.NodeProto] = ()) -> Path:
        """A copy of the file with more nodes and outputs."""
        graph = onnx.GraphProto(node=nodes, output=[onnx.ValueInfoProto(name=n) for n in outputs])
        path = self.path.with_name(f"extended-{len(list(self.path.parent.iterdir()))}.onnx")
        try:
            shutil.copyfile(self.path, path)
            with path.open("ab") as file:  # protobuf merges messages that follow each other
                file.write(onnx.ModelProto(graph=graph).SerializeToString())
        except OSError as error:
            raise WriteError(f"cannot write {path}: {error.strerror}. Set TMPDIR.") from error
        return path

    def difference(self, name: str, actual: object, expected: object) -> Difference | None:
        """How two values of an output differ by more than this model's precision."""
        found = compare_values(name, actual, expected)
        if found is not None and name in self.coarse_outputs:
            return compare_values(name, actual, expected, LOW_PRECISION_SLACK)
        return found

    def is_noise(
        self, difference: Difference, feeds: Feeds, outputs: Outputs | None = None
    ) -> bool:
        """Whether rounding alone moves the output as far: a tie in a sort, or a chaotic phase."""
        nudged = {
            name: np.asarray(array * _NUDGE) if array.dtype == np.float32 else array
            for name, array in feeds.items()
        }
        plain, moved = outputs or self.attempt(feeds), self.attempt(nudged)
        if isinstance(plain, RunError) or isinstance(moved, RunError):
            return False
        return any(
            found.name == difference.name and _NOISE_MARGIN * found.excess >= difference.excess
            for found in compare_outputs(moved, plain)
        )

    @functools.cached_property
    def coarse_outputs(self) -> Collection[str]:
        """The outputs that come through half precision or quantisation."""
        return influence.downstream(
            self.model, lambda n: influence.rounds_coarsely(n, self.analysis)
        )


def describe_node(node: ir.Node) -> str:
    """A node as messages name it."""
    return f"{node.op_type} {node.name}" if node.name else node.op_type
