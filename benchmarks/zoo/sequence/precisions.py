"""Converts a static export as NPU vendors do, with onnxruntime's own tools."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import onnx
from architecture import Feeds
from onnxruntime import quantization
from onnxruntime.transformers.onnx_model import OnnxModel

_QUANTISED = [
    "MatMul",
    "Gemm",
    "Conv",
    "Concat",
    "Mul",
    "Transpose",
    "Reshape",
]  # masked scores have no range
_LEAST_RANGE = 64.0  # wide, so that other sizes are not clipped and PyTorch stays the truth


def to_float16(model: onnx.ModelProto, _: Feeds) -> onnx.ModelProto:
    converted = OnnxModel(onnx.ModelProto.FromString(model.SerializeToString()))
    converted.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
    converted.topological_sort()
    result: onnx.ModelProto = converted.model
    return result


def to_qdq(model: onnx.ModelProto, feeds: Feeds) -> onnx.ModelProto:
    """With 16 bits, which leave a wrong mask or position visible."""
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "source.onnx"), Path(folder, "result.onnx")
        onnx.save(model, source)
        quantization.quantize_static(
            source,
            result,
            _OneSample(feeds),
            op_types_to_quantize=_QUANTISED,
            activation_type=quantization.QuantType.QInt16,
            weight_type=quantization.QuantType.QInt16,
            extra_options={
                "ActivationSymmetric": True,
                "MinimumRealRange": _LEAST_RANGE,
                "UseQDQContribOps": True,
            },
        )
        return onnx.load(result)


class _OneSample(quantization.CalibrationDataReader):
    def __init__(self, feeds: Feeds) -> None:
        self._feeds = iter([feeds])

    def get_next(self) -> Feeds | None:
        return next(self._feeds, None)


PRECISIONS: dict[str, Callable[[onnx.ModelProto, Feeds], onnx.ModelProto]] = {
    "fp16": to_float16,
    "qdq": to_qdq,
}
