"""The ways in which people and tools break a healthy export. Each returns a new model."""

from copy import deepcopy

import numpy as np
import onnx
import onnxsim
from architecture import Signature


def simplify(model: onnx.ModelProto, signature: Signature) -> onnx.ModelProto:
    shapes = {n: list(spec.fixed(signature.sample).shape) for n, spec in signature.inputs.items()}
    simplified: onnx.ModelProto
    simplified, _ = onnxsim.simplify(deepcopy(model), overwrite_input_shapes=shapes)
    return simplified


def relabel(model: onnx.ModelProto, signature: Signature) -> onnx.ModelProto:
    model = deepcopy(model) if model.graph.value_info else onnx.shape_inference.infer_shapes(model)
    inputs = {value.name: value for value in model.graph.input}
    for name, spec in signature.inputs.items():
        for axis, dim in spec.axes.items():
            inputs[name].type.tensor_type.shape.dim[axis].dim_param = dim
    return model


def zero_resize_sizes(model: onnx.ModelProto) -> onnx.ModelProto:
    """Zeroes the spatial half of each `Concat(batch and channels, spatial)` that sizes a Resize."""
    model = deepcopy(model)
    nodes = model.graph.node
    sizes = {node.input[3] for node in nodes if node.op_type == "Resize" and len(node.input) == 4}
    concats = [n for n in nodes if n.op_type == "Concat" and n.output[0] in sizes]
    if not concats or any(len(concat.input) != 2 for concat in concats):
        raise ValueError("the Resize sizes are not concatenated from two halves")
    spatial = np.zeros(len(model.graph.input[0].type.tensor_type.shape.dim) - 2, np.int64)
    for concat in concats:
        zeros = onnx.numpy_helper.from_array(spatial, f"{concat.output[0]}_spatial")
        model.graph.initializer.append(zeros)
        concat.input[1] = zeros.name
    # The lost computation must go, or it would give the answer away.
    inferred = onnx.shape_inference.infer_shapes(model)
    names = [[value.name for value in side] for side in (model.graph.input, model.graph.output)]
    pruned = onnx.utils.Extractor(inferred).extract_model(*names)
    del pruned.graph.value_info[:]
    return pruned


def count_resizes(model: onnx.ModelProto) -> int:
    return sum(node.op_type == "Resize" for node in model.graph.node)
