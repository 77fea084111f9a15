"""Loading and saving models without losing or damaging anything."""

from onnx_mend.ir_utils.files.origin import source_files
from onnx_mend.ir_utils.files.read.loading import ModelSource, load_model
from onnx_mend.ir_utils.files.tensors.weights import weight_bytes
from onnx_mend.ir_utils.files.write.atomic import write_atomically
from onnx_mend.ir_utils.files.write.saving import save_model, write_scratch
from onnx_mend.ir_utils.files.write.serializing import to_proto

__all__ = [
    "ModelSource",
    "load_model",
    "save_model",
    "source_files",
    "to_proto",
    "weight_bytes",
    "write_atomically",
    "write_scratch",
]
