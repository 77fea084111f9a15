"""Which values decide sizes."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import optional_input
from onnx_mend.passes.batching.keys import MS, key_of, names

_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
REDUCTIONS = [f"Reduce{name}" for name in _REDUCTIONS.split()]

SELECTORS = frozenset(
    {
        *names("Compress NonMaxSuppression NonZero StringNormalizer StringSplit Unique"),
        *names("Tokenizer Unique", MS),
    }
)
"""The operators whose results are as large as their data makes them."""

_SIZE_INPUTS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(names("ConstantOfShape BlackmanWindow HammingWindow HannWindow If"), (0,)),
    **dict.fromkeys(names("AffineGrid CenterCropPad Expand OneHot Reshape Split Tile"), (1,)),
    **dict.fromkeys(names("SplitToSequence Squeeze TopK Unsqueeze Upsample"), (1,)),
    **dict.fromkeys([*REDUCTIONS, *names("CumSum CumProd")], (1,)),
    **dict.fromkeys(names("Col2Im DFT"), (1, 2)),
    **dict.fromkeys(names("Loop MelWeightMatrix"), (0, 1)),
    **dict.fromkeys(names("Pad STFT"), (1, 3)),
    "MaxUnpool": (2,),
    "Range": (0, 1, 2),
    "Resize": (1, 2, 3),
    "Slice": (1, 2, 3, 4),
}


def size_operands(node: ir.Node) -> list[ir.Value]:
    """The inputs whose elements, and not only whose dims, decide the shapes or axes of a node."""
    given = (optional_input(node, index) for index in _SIZE_INPUTS.get(key_of(node), ()))
    return [value for value in given if value is not None]
