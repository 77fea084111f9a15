"""The batching rules. Importing this package enters them into `call.RULES`."""

from onnx_mend.passes.batching.rules import (  # noqa: F401
    along_axes,
    batch_operators,
    control_flow,
    elementwise,
    indexing,
    products,
    reshaping,
    resizing,
    sequences,
    tabular,
    text,
    windows,
)
