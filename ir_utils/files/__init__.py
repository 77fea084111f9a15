"""Loading and saving models without losing or damaging anything."""

from onnx_mend.ir_utils.files.atomic import write_atomically
from onnx_mend.ir_utils.files.loading import ModelSource, load_model
from onnx_mend.ir_utils.files.origin import source_files
from onnx_mend.ir_utils.files.saving import save_model, write_scratch
from onnx_mend.ir_utils.files.serializing import to_proto
from onnx_mend.ir_utils.files.weights import weight_bytes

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
