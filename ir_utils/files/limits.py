"""The limits on model files. docs/model-files.md states each of them."""

from onnx_mend.ir_utils.errors import ModelError

# Protobuf stops at 100 nested messages, and a subgraph costs three.
MAX_SUBGRAPH_DEPTH = 30
MAX_CALL_DEPTH = 100
MAX_TENSOR_RANK = 64
MAX_DENSIFIED_BYTES = 2**30
MAX_TEXT_WEIGHT_BYTES = 2**28
MAX_PROTOBUF_BYTES = 2**31 - 1

# Tensors up to this size are always inline: shape inference cannot read external ones.
SMALL_TENSOR_BYTES = 1024
# So are lists of int64 up to this size, which may be the sizes of a Split.
SIZE_LIST_BYTES = 64 * 2**10
# A smaller file is parsed whole. In a larger one, tensors from STREAMED_BYTES up stay on disk.
WHOLE_FILE_BYTES = 4 * 2**20
STREAMED_BYTES = 16 * 2**10


def nested_too_deep() -> ModelError:
    return ModelError(
        f"subgraphs are nested more than {MAX_SUBGRAPH_DEPTH} levels deep, which protobuf cannot "
        "read. Flatten the control flow and export the model again."
    )


def malformed(cause: str) -> ModelError:
    """The error for a fault that only the model's producer can mend."""
    return ModelError(f"{cause}. Export the model again, or undo the edit that caused this.")
