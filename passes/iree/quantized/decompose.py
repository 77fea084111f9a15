"""IREE rejects many quantised operators, and gives wrong values for scales by channel."""

from __future__ import annotations

from dataclasses import dataclass

from onnx_mend.passes.iree.decomposition import Decompose
from onnx_mend.passes.iree.quantized import qlinear, standard


@dataclass
class DecomposeQuantized(Decompose):
    """Compute quantised operators in float32, and round as they do (IREE 3.14)."""

    name = "iree-decompose-quantized"
    needed_by = "3.14"
    code = "iree-quantized"
    tables = (standard.TABLE, qlinear.TABLE)
