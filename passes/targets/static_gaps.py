"""The gaps that TOSA and StableHLO share in torch-mlir."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.evaluation.evaluator import MOVING_OPERATORS
from onnx_mend.ir_utils.graph.nodes import attribute, constant_tensor
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import is_integer
from onnx_mend.passes.lowering.loops import recurrent, straightening
from onnx_mend.passes.lowering.operators import (
    indexing,
    pad_modes,
    pools,
    unsigned,
)
from onnx_mend.passes.lowering.operators.retyping import computed_in, data_type
from onnx_mend.passes.lowering.quantized import standard
from onnx_mend.passes.lowering.sampling import resize_by_gather
from onnx_mend.passes.lowering.shapes import backward_slices
from onnx_mend.passes.targets.common_gaps import (
    HALF_SUMS,
    IDLE_PADS,
    INT32,
    LACKS,
    RESIZE_AXES,
    SIGNED,
    unreliable,
)
from onnx_mend.passes.targets.target import Gap, has, works_on
from onnx_mend.passes.targets.traits import EMPTY, traits_of


def _computes_on_bytes(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """To move bytes is safe, unless they are constant."""
    if node.op_type == "Cast" or data_type(node, analysis) != ir.DataType.UINT8:
        return False
    tensors = filter(None, map(constant_tensor, node.inputs))
    return node.op_type not in MOVING_OPERATORS or any(
        it.dtype == ir.DataType.UINT8 for it in tensors
    )


def _has_no_booleans(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether the data is an empty tensor of booleans."""
    return data_type(node, analysis) == ir.DataType.BOOL and EMPTY in traits_of(node, analysis)


STATIC_GAPS = (
    HALF_SUMS,  # before a lowering below turns such a node into others
    unreliable("ReduceMax ReduceMin", None, _has_no_booleans),
    Gap(
        "ReduceMax ReduceMin",
        "takes true for -1 in {op}",
        computed_in(INT32),
        works_on(ir.DataType.BOOL),
        is_silent=True,
    ),
    Gap("Loop", LACKS, straightening.unroll),
    Gap("Loop", LACKS, None),  # so that no later gap makes another Loop of it
    Gap("If", LACKS, straightening.select),
    Gap("RNN GRU LSTM", LACKS, recurrent.as_loop),
    unreliable("DequantizeLinear", standard.dequantize),
    unreliable("QuantizeLinear", standard.quantize),
    unreliable("ConvInteger", standard.conv_integer),
    unreliable("MatMulInteger", standard.matmul_integer_in_floats),
    *RESIZE_AXES,
    Gap("Resize", LACKS, resize_by_gather.resize_by_gather),
    Gap("Pad", "does not compile a {op} with {form}", pad_modes.pad_by_gather, has("mode", "edge")),
    Gap(
        "Slice",
        "rejects a {op} with a negative step",
        backward_slices.slice_by_gather,
        backward_slices.goes_backwards,
    ),
    Gap(
        "Mod",
        "gives NaN for {op} of floats by infinity",
        None,
        lambda node, analysis: not (attribute(node, "fmod") or is_integer(node, analysis)),
        is_silent=True,
    ),
    IDLE_PADS,
    Gap("CenterCropPad", LACKS, indexing.center_crop_pad),
    Gap(
        "AveragePool",
        "rejects {op} with dilations or uneven pads",
        pools.average_pool,
        pools.is_dilated_or_uneven,
    ),
    Gap("GlobalLpPool", LACKS, pools.global_pool),
    Gap(
        "GlobalAveragePool GlobalMaxPool",
        "lowers {op} only for images",
        pools.global_pool,
        pools.is_no_image,
    ),
    Gap("AveragePool", "lowers {op} only for images", pools.average_pool, pools.is_no_image),
    Gap("Cast", SIGNED, unsigned.cast_from_byte, unsigned.is_from_byte, is_silent=True),
    Gap("*", SIGNED, computed_in(INT32), _computes_on_bytes, is_silent=True),
    Gap(
        "*",
        "takes {form} for a signed type",
        None,
        works_on(ir.DataType.UINT16, ir.DataType.UINT32, ir.DataType.UINT64),
        is_silent=True,
    ),
)
