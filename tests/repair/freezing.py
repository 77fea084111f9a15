"""Freezes a dynamic model as a simplifier does, with onnxruntime as the folder."""

import tempfile
from pathlib import Path

import onnx
import onnxruntime as ort


def frozen(proto, sizes):
    """The model with these input sizes, and with every shape computation folded."""
    static = onnx.ModelProto()
    static.CopyFrom(proto)
    for dim in (dim for value in static.graph.input for dim in value.type.tensor_type.shape.dim):
        if dim.dim_param:
            dim.dim_value = sizes[dim.dim_param]
    with tempfile.TemporaryDirectory() as folder:
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(Path(folder) / "frozen.onnx")
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        ort.InferenceSession(static.SerializeToString(), options)
        return onnx.load(options.optimized_model_filepath)
