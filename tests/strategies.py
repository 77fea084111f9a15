"""Hypothesis strategies for healthy dynamic graphs.

    @given(dynamic_graphs(), st.data())
    def test_something(graph, data):
        feeds = graph.feeds(data.draw(graph.sizes()))
        run(graph.model(), **feeds)

A graph runs, and has no empty tensor, at all sizes from 1 up. At size 0 it may fail.
"""

from dataclasses import dataclass

import numpy as np
import onnx
import onnx_ir as ir
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from tests.graph_steps import STEPS, GraphBuilder
from tests.support import run

INPUT_SHAPES = [
    ("batch", 4),
    ("batch", "seq"),
    ("batch", "seq", 4),
    ("seq", "batch", 6),
    ("batch", 2, "height", "width"),
    (1, 3, "height", "width"),
]


def seeded(max_examples):
    """Settings for a property test that is the same in every run, and never timed."""
    return settings(
        max_examples=max_examples,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


@dataclass(frozen=True)
class GeneratedGraph:
    """A model whose inputs are float tensors with named dims."""

    proto: onnx.ModelProto
    input_shapes: dict

    def model(self):
        """A new copy of the model."""
        return ir.from_proto(onnx.load_from_string(self.proto.SerializeToString()))

    @property
    def dim_names(self):
        shapes = self.input_shapes.values()
        return sorted({dim for shape in shapes for dim in shape if isinstance(dim, str)})

    def sizes(self, min_size=1, max_size=7):
        """A strategy for a size for each named dim."""
        size = st.integers(min_size, max_size)
        return st.fixed_dictionaries(dict.fromkeys(self.dim_names, size))

    def feeds(self, sizes, seed=0):
        """Noise for every input, at these sizes."""
        noise = np.random.default_rng(seed).standard_normal
        return {
            name: noise([sizes.get(dim, dim) for dim in shape], dtype=np.float32)
            for name, shape in self.input_shapes.items()
        }

    def _repr_pretty_(self, printer, cycle):
        """How Hypothesis shows a failing example."""
        printer.text(onnx.printer.to_text(self.proto))


def runs_when_empty(graph, feeds):
    """Whether the graph gives a result for inputs of which some are empty."""
    # onnxruntime leaves the result of these unset, or aborts, when a tensor is empty.
    if any(node.op_type in ("Conv", "MaxPool", "AveragePool") for node in graph.proto.graph.node):
        return False
    probe = onnx.ModelProto.FromString(graph.proto.SerializeToString())
    joins = [node for node in probe.graph.node if node.op_type == "Concat"]
    parts = list(dict.fromkeys(name for node in joins for name in node.input))
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in parts)
    try:
        arrays = dict(zip(parts, run(probe, **feeds)[len(graph.proto.graph.output) :]))
        for node in joins:  # It also takes an empty part that does not fit, and leaves a gap.
            np.concatenate([arrays[name] for name in node.input], node.attribute[0].i)
    except Exception:
        return False
    return True


@st.composite
def dynamic_graphs(draw, max_steps=6, steps=tuple(STEPS), input_shapes=tuple(INPUT_SHAPES)):
    """Graphs at opset 18 of up to `max_steps` of the named `steps`, each a few nodes long."""
    builder = GraphBuilder(draw)
    shapes = draw(st.lists(st.sampled_from(input_shapes), min_size=1, max_size=2))
    inputs = {f"x{index}": shape for index, shape in enumerate(shapes)}
    for name, shape in inputs.items():
        builder.add_input(name, shape)
    for step in draw(st.lists(st.sampled_from(steps), min_size=1, max_size=max_steps)):
        builder.apply(STEPS[step])
    return GeneratedGraph(builder.finish(), inputs)
