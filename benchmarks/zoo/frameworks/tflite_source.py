"""Exports a Keras network by tf2onnx, directly or from a TFLite file."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import onnx
import onnx_ir as ir
import tensorflow as tf
import tf2onnx
from architecture import Signature
from keras_models import KerasSource
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2


class LiteSource(KerasSource):
    exporters: Sequence[str] = ("tf2onnx", "tflite")

    def export(self, exporter: str, signature: Signature, dynamic: bool) -> onnx.ModelProto:
        if exporter != "tflite":
            return super().export(exporter, signature, dynamic)
        ((name, spec),) = signature.inputs.items()
        static = tf.TensorSpec(spec.fixed(signature.sample).shape, spec.dtype)
        traced = tf.function(lambda x: self.model(x)).get_concrete_function(static)
        frozen = convert_variables_to_constants_v2(traced, lower_control_flow=False)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.tflite")
            path.write_bytes(tf.lite.TFLiteConverter.from_concrete_functions([frozen]).convert())
            model = ir.from_proto(tf2onnx.convert.from_tflite(str(path), opset=17)[0])
        model.graph.inputs[0].name, model.graph.outputs[0].name = name, "output"
        proto: onnx.ModelProto = ir.to_proto(model)
        return proto
