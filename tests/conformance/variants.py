"""ONNX's own operator cases, each in several forms."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import numpy_helper

from tests.shapes.test_conformance import content_of

AS_THEY_ARE, SYMBOLIC, EXPORTED, CONSTANT = VARIANTS = (
    "as-they-are",
    "symbolic",
    "symbolic-with-constant-operands",
    "all-constant",
)


@dataclass
class Variant:
    """A model, its inputs, and the outputs that ONNX recorded for them."""

    model: onnx.ModelProto
    feeds: dict
    recorded: list
    symbolic: set
    """The inputs whose every axis has a name of its own."""

    def doubled_feeds(self):
        """Inputs of another size. A list of integers may be labels, or else a setting to keep."""
        arrays = {name: self.feeds[name] for name in self.symbolic if self.feeds[name].ndim}
        doubled = {
            name: np.tile(array, [1 + (size > 1) for size in array.shape])
            for name, array in arrays.items()
            if max(array.shape) > 1
        }
        data = {name: x for name, x in doubled.items() if x.ndim > 1 or x.dtype != np.int64}
        return [self.feeds | changed for changed in (doubled, data) if changed]


def variant_of(case, kind):
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    inputs, outputs = ([_content(data) for data in part] for part in case.data_sets[0])
    graph, variant = model.graph, Variant(model, {}, outputs, set())
    for index, (value, content) in enumerate(zip(list(graph.input), inputs)):
        is_tensor = value.type.HasField("tensor_type")
        if is_tensor and (kind == CONSTANT or (kind == EXPORTED and index and content.ndim <= 1)):
            graph.initializer.append(numpy_helper.from_array(content, value.name))
            graph.input.remove(value)
            model.ir_version = max(model.ir_version, 4)
            continue
        variant.feeds[value.name] = content
        if is_tensor and kind in (SYMBOLIC, EXPORTED):
            variant.symbolic.add(value.name)
            for axis, dim in enumerate(value.type.tensor_type.shape.dim):
                dim.dim_param = f"d{index}_{axis}"
    if variant.symbolic:
        _forget_computed_dims(graph)
    return variant


def _content(data):
    content = content_of(data)
    return content if content is None or isinstance(content, list) else np.asarray(content)


def _forget_computed_dims(graph):
    del graph.value_info[:]
    for value in graph.output:
        if value.type.HasField("tensor_type"):
            for dim in value.type.tensor_type.shape.dim:
                dim.Clear()
