"""What IREE 3.14 cannot lower."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.forms import schema_at
from onnx_mend.ir_utils.nodes import attribute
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

# Operators of com.microsoft for which IREE has a lowering of that name. It ignores domains.
_LOWERED_CONTRIB = {
    *("QLinearAdd", "QLinearAveragePool", "QLinearConcat", "QLinearGlobalAveragePool"),
    *("QLinearLeakyRelu", "QLinearMul", "QLinearSigmoid", "QuantizeLinear", "DequantizeLinear"),
    *("FastGelu", "FusedMatMul", "GridSample", "GroupQueryAttention", "MatMulIntegerToFloat"),
    *("MatMulNBits", "QuickGelu", "RotaryEmbedding", "SkipSimplifiedLayerNormalization", "Trilu"),
}
# For an operator and an attribute, the values that IREE lowers. Leaving it out is always one.
_LOWERED_VALUES: dict[str, dict[str, tuple[object, ...]]] = {
    "DequantizeLinear": {"block_size": (0,)},
    "GridSample": {"mode": ("linear", "bilinear", "nearest"), "padding_mode": ("zeros",)},
    "LSTM": {"input_forget": (0,)},
    "MaxPool": {"storage_order": (0,)},
    "QuantizeLinear": {"block_size": (0,)},
    "Resize": {
        "antialias": (0,),
        "exclude_outside": (0,),
        "keep_aspect_ratio_policy": ("stretch",),
    },
    "ScatterElements": {"reduction": ("none", "add", "mul", "max", "min")},
    "ScatterND": {"reduction": ("none", "add", "mul", "max", "min")},
}
# Each of these failed, or gave wrong values, on one of ONNX's own test cases with dynamic dims.
_UNRELIABLE = {
    *("CenterCropPad", "Col2Im", "Compress", "DFT", "DeformConv", "Det"),
    *("MaxUnpool", "ReduceProd", "STFT", "Scan", "Unique"),
}
_CROP = "tf_crop_and_resize"


def first_opset(node: ir.Node) -> int:
    """The oldest opset at which IREE lowers the node's operator."""
    return 0 if node.domain else _FIRST_OPSET.get(node.op_type, 0)


def rejection(node: ir.Node, analysis: ShapeAnalysis) -> str | None:
    """Why IREE is certain to reject the node."""
    if node.domain:
        is_lowered = node.domain == "com.microsoft" and node.op_type in _LOWERED_CONTRIB
        return None if is_lowered else f"IREE has no lowering for {node.domain}.{node.op_type}"
    if schema_at(node.op_type, analysis.model.opset_imports[""]) is None:
        return f"IREE's importer rejects {node.op_type}, which is not in ONNX at this opset"
    for name, lowered in _LOWERED_VALUES.get(node.op_type, {}).items():
        if (given := attribute(node, name, lowered[0])) not in lowered:
            return f"IREE has no lowering for {node.op_type} with {name}={given}"
    if any(analysis.fact(v).dtype == ir.DataType.STRING for v in (*node.inputs, *node.outputs)):
        return "IREE has no strings"
    if node.op_type == "Resize" and attribute(node, "coordinate_transformation_mode") == _CROP:
        return f"IREE has no lowering for Resize with {_CROP}"
    if node.op_type == "GridSample" and analysis.fact(node.inputs[0]).rank not in (None, 4):
        return "IREE lowers GridSample only for images"
    return None


def risk(node: ir.Node, analysis: ShapeAnalysis) -> str | None:
    """Why IREE may reject the node, or get it wrong."""
    if node.domain:
        return f"IREE lowers only some forms of {node.domain}.{node.op_type}"
    if node.op_type in _UNRELIABLE:
        return f"IREE fails on some forms of {node.op_type}, above all with dynamic dims"
    if node.op_type == "ConvTranspose" and "output_shape" in node.attributes:
        return "IREE lowers only some values of a ConvTranspose's output_shape"
    has_axes = node.op_type in ("Squeeze", "Unsqueeze") or node.op_type.startswith("Reduce")
    axes = node.inputs[1] if has_axes and len(node.inputs) > 1 else None
    if axes is not None and analysis.fact(axes).ints is None:
        return f"IREE needs the axes of {node.op_type} to be constant"
    return None
