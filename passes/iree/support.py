"""What IREE 3.14 cannot lower."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis

MISSING_OPERATORS = {
    *("AffineGrid", "Attention", "BitCast", "CausalConvWithState", "ConcatFromSequence"),
    *("CumProd", "DequantizePacked", "Expm1", "GeGLU", "GroupedMatMul", "ImageDecoder"),
    *("LinearAttention", "Log1p", "LogCumSumExp", "Pack", "RMSNormalization", "RegexFullMatch"),
    *("RotaryEmbedding", "StringConcat", "StringNormalizer", "StringSplit", "SwiGLU", "Swish"),
    *("TensorScatter", "Unpack"),
}

# Operators that IREE lowers only from a later opset than the one that brought them.
_FIRST_OPSETS = {
    11: "Concat ConvTranspose Flatten Resize TopK",
    12: "Dropout MaxPool",
    13: "Ceil Erf Floor GatherElements GatherND Less Loop MeanVarianceNormalization Mod NonZero"
    " NegativeLogLikelihoodLoss ReduceMax ReduceMin ReduceProd Slice Softmax Unsqueeze",
    15: "BatchNormalization",
    16: "GreaterOrEqual RoiAlign",
    17: "GridSample",
    18: "LpPool",
    20: "DFT",
    22: "Softsign",
}
_FIRST_OPSET = {op: opset for opset, names in _FIRST_OPSETS.items() for op in names.split()}


def first_opset(node: ir.Node) -> int:
    """The oldest opset at which IREE lowers the node's operator."""
    return 0 if node.domain else _FIRST_OPSET.get(node.op_type, 0)


def rejection(node: ir.Node, analysis: ShapeAnalysis) -> str | None:
    """Why IREE is certain to reject the node, among those that no workaround covers."""
    if node.domain and not is_lowered_contrib(node):
        return f"IREE has no lowering for {node.domain}.{node.op_type}"
    return None


def risk(node: ir.Node, analysis: ShapeAnalysis) -> str | None:
    return None


def is_lowered_contrib(node: ir.Node) -> bool:
    return False
