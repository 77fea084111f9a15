"""IREE rejects most of the fused operators that onnxruntime's optimisers write."""

from __future__ import annotations

from dataclasses import dataclass

from onnx_mend.passes.iree.decomposition import Decompose
from onnx_mend.passes.iree.fused import attention, math, norms, quantized


@dataclass
class DecomposeFused(Decompose):
    """Write onnxruntime's fused operators with standard ones (IREE 3.14)."""

    name = "iree-decompose-fused"
    needed_by = "3.14"
    code = "iree-fused-operator"
    tables = (math.TABLE, norms.TABLE, attention.TABLE, quantized.TABLE)
