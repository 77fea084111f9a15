"""Which axes of an operator's inputs follow the data, and which belong to its weights."""

from __future__ import annotations

import onnx_ir as ir

ELEMENTWISE = frozenset(
    """Abs Add And Cast Ceil Clip Cos Div Equal Erf Exp Floor Greater GreaterOrEqual Identity IsInf
    IsNaN Less LessOrEqual Log Max Mean Min Mod Mul Neg Not Or Pow Reciprocal Relu Round Sigmoid
    Sign Sin Sqrt Sub Sum Tanh Where Xor""".split()  # noqa: SIM905
)

# The inputs that hold data, for operators whose other inputs are weights or settings.
_DATA_INPUTS = {
    ("", "Attention"): (0, 1, 2, 3),
    ("", "Expand"): (0,),
    ("", "GRU"): (0, 5),
    ("", "Gather"): (1,),
    ("", "Gemm"): (2,),
    ("", "GridSample"): (0, 1),
    ("", "LSTM"): (0, 5, 6),
    ("", "RNN"): (0, 5),
    ("", "RotaryEmbedding"): (1, 2, 3),
    ("", "ScatterND"): (0, 2),
    ("com.microsoft", "Attention"): (5,),
    ("com.microsoft", "EmbedLayerNormalization"): (1, 8),
    ("com.microsoft", "MultiHeadAttention"): (0, 1, 2, 5),
    ("com.microsoft", "QLinearAdd"): (0, 3),
    ("com.microsoft", "QLinearMul"): (0, 3),
    ("com.microsoft", "SkipLayerNormalization"): (0, 1),
    ("com.microsoft", "SkipSimplifiedLayerNormalization"): (0, 1),
}


COMPARISONS = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual")
PRODUCTS = ("Einsum", "Gemm", "MatMul")


def data_axes(node: ir.Node, index: int, rank: int) -> list[int]:
    """The axes along which an input may be stretched to fit the node's other inputs."""
    axes = list(range(rank))
    op_type = node.op_type if node.domain == "" else None
    if op_type in ELEMENTWISE or index in _DATA_INPUTS.get((node.domain, node.op_type), ()):
        return axes
    if op_type in ("GatherElements", "ScatterElements", "Concat"):
        along = node.attributes.get_int("axis", 0) % max(rank, 1)
        is_free = op_type != "Concat" and index > 0
        return [axis for axis in axes if axis != along or is_free]
    if op_type == "MatMul":
        is_weight = rank < 2 or (index == 1 and rank == 2)
        return [] if is_weight else [axis for axis in axes if axis != rank - 1 - index]
    if op_type == "Einsum":
        operands, _, result = node.attributes.get_string("equation", "").partition("->")
        labels = operands.replace(" ", "").split(",")[index]
        return [axis for axis in axes if len(labels) == rank and labels[axis] in result]
    return []
