"""The gaps that all of our targets have, because they all import ONNX through the torch dialect."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.ir_utils.rewriting.sequence_maps import mapped_tensor
from onnx_mend.passes.lowering.base import Lowering, is_dynamic, is_integer
from onnx_mend.passes.lowering.fused import attention, math, norms, quantized
from onnx_mend.passes.lowering.loops import lists, loop_outputs, recurrent, scans, trip_counts
from onnx_mend.passes.lowering.operators import (
    conv_transpose,
    definitions,
    einsum,
    elementwise,
    fourier,
    generators,
    halves,
    indexing,
    instance_norm,
    lone_windows,
    losses,
    not_a_number,
    pad_modes,
    pixel_shuffle,
    pool_padding,
    pools,
    products,
    reductions,
    sequences,
    suppression,
    unsigned,
)
from onnx_mend.passes.lowering.operators.retyping import computed_in
from onnx_mend.passes.lowering.quantized import qlinear, standard
from onnx_mend.passes.lowering.sampling import by_gather, grid_sample, resize_axes, resize_by_gather
from onnx_mend.passes.lowering.shapes import (
    backward_slices,
    branch_ranks,
    expand_rank,
    explicit_broadcast,
    explicit_reshape,
)
from onnx_mend.passes.lowering.shapes.broadcasts import BROADCASTING
from onnx_mend.passes.targets.measured import Measured
from onnx_mend.passes.targets.target import Condition, Gap, has

FLOAT, INT32 = ir.DataType.FLOAT, ir.DataType.INT32
LACKS = "has no lowering for {op}"


def unreliable(operators: str, lowering: Lowering | None, when: Condition | None = None) -> Gap:
    """A gap in which some nodes fail and others come out wrong."""
    problem = "rejects some forms of {op}, and gives wrong values for others"
    return Gap(operators, problem, lowering, when, is_silent=True)


def _of_onnxruntime(operators: str, lowering: Lowering) -> Gap:
    names = " ".join(f"com.microsoft.{name}" for name in operators.split())
    return Gap(names, "lowers few of onnxruntime's own operators, such as {op}", lowering)


BRANCHES = (
    Gap(
        "If",
        "rejects an If whose branches differ in rank",
        branch_ranks.drop_failing_branch,
        branch_ranks.differ_in_rank,
    ),
)
FUSED = (
    _of_onnxruntime("Gelu BiasGelu", math.gelu),
    _of_onnxruntime("FastGelu", math.fast_gelu),
    _of_onnxruntime("QuickGelu", math.quick_gelu),
    _of_onnxruntime("GemmFastGelu", math.gemm_fast_gelu),
    _of_onnxruntime("BiasSplitGelu", math.bias_split_gelu),
    _of_onnxruntime("BiasAdd", math.bias_add),
    _of_onnxruntime("BiasSoftmax", math.bias_softmax),
    _of_onnxruntime("FusedMatMul TransposeMatMul", math.fused_matmul),
    _of_onnxruntime("FusedConv", math.fused_conv),
    _of_onnxruntime("FusedGemm", math.fused_gemm),
    _of_onnxruntime("Trilu", math.trilu),
    # onnxruntime keeps this one operator of its own in the default domain.
    Gap("SimplifiedLayerNormalization", LACKS, norms.rms_norm),
    _of_onnxruntime("SkipSimplifiedLayerNormalization", norms.skip_rms_norm),
    _of_onnxruntime("SkipLayerNormalization", norms.skip_layer_norm),
    _of_onnxruntime("EmbedLayerNormalization", norms.embed),
    _of_onnxruntime("Attention", attention.attention),
    _of_onnxruntime("QAttention", attention.quantized_attention),
    _of_onnxruntime("MultiHeadAttention", attention.multi_head_attention),
    _of_onnxruntime("RotaryEmbedding", attention.rotary_embedding),
    _of_onnxruntime("GroupQueryAttention", attention.group_query_attention),
    _of_onnxruntime("MatMulIntegerToFloat", quantized.matmul_integer_to_float),
    _of_onnxruntime("DynamicQuantizeMatMul", quantized.dynamic_quantize_matmul),
    _of_onnxruntime("MatMulNBits", quantized.matmul_n_bits),
    _of_onnxruntime("GatherBlockQuantized", quantized.gather_block_quantized),
    _of_onnxruntime("DynamicQuantizeLSTM", quantized.dynamic_quantize_lstm),
)
QUANTIZED = (
    unreliable("DequantizeLinear", standard.dequantize, standard.is_unusual),
    unreliable("QuantizeLinear", standard.quantize, standard.is_unusual),
    Gap(
        "DynamicQuantizeLinear",
        "divides by 0 in {op} if the input is all 0",
        standard.quantize_dynamically,
        is_silent=True,
    ),
    unreliable("ConvInteger", standard.conv_integer, standard.is_unusual_conv),
    unreliable("QLinearConv com.microsoft.QLinearConv", standard.qlinear_conv),
    unreliable("QLinearMatMul", standard.qlinear_matmul),
    unreliable("MatMulInteger", standard.matmul_integer, standard.has_zero_by_channel),
    _of_onnxruntime("DequantizeLinear", standard.dequantize),
    _of_onnxruntime("QuantizeLinear", standard.quantize),
    _of_onnxruntime("QLinearAdd QLinearMul", qlinear.binary),
    _of_onnxruntime("QLinearSigmoid QLinearLeakyRelu", qlinear.unary),
    _of_onnxruntime("QLinearAveragePool QLinearGlobalAveragePool", qlinear.unary),
    _of_onnxruntime("QLinearReduceMean", qlinear.reduce_mean),
    _of_onnxruntime("QLinearSoftmax", qlinear.softmax),
    _of_onnxruntime("QLinearConcat", qlinear.concat),
    _of_onnxruntime("QLinearWhere", qlinear.where),
    _of_onnxruntime("QGemm", qlinear.gemm),
)

SIGNED = "takes unsigned integers for signed ones in {op}"
HALF_SUMS = Gap(
    "AveragePool CumSum GlobalAveragePool GridSample GroupNormalization LogSoftmax LRN Range"
    " MeanVarianceNormalization ReduceL1 ReduceL2 ReduceLogSum ReduceMean ReduceSum"
    " ReduceSumSquare",
    "rejects {op} in float16, or rounds each partial sum to it",
    halves.in_float32,
    halves.is_half,
    is_silent=True,
)
# These come first, so that float16 and uint8 are widened before the others see the node.
_NARROW_TYPES = (
    HALF_SUMS,
    Gap(
        "Sqrt",
        "squares in float16, which overflows from 256 on",
        halves.norm_in_float32,
        halves.is_root_of_halves,
        is_silent=True,
    ),
    Gap("Abs", SIGNED, unsigned.as_it_is, unsigned.is_unsigned, is_silent=True),
    Gap("Clip", SIGNED, unsigned.clip, unsigned.is_unsigned, is_silent=True),
    Gap("Div TopK", SIGNED, computed_in(INT32), unsigned.is_byte, is_silent=True),
    unreliable("MaxPool", computed_in(FLOAT), is_integer),
    Gap("Div", SIGNED, None, unsigned.is_unsigned, is_silent=True),
    Gap("Mod", SIGNED, unsigned.by_division, unsigned.is_unsigned, is_silent=True),
    Gap(
        "Cast",
        "stops at 127 in a Cast from floats to uint8, on some CPUs",
        unsigned.cast_to_byte,
        unsigned.is_from_float_to_byte,
        is_silent=True,
    ),
)
LOST_NAN = Gap(
    "Clip Max Min",
    "drops a NaN in {op} that a later node tests for",
    not_a_number.bounded_or_nan,
    not_a_number.bounds_what_is_tested,
    is_silent=True,
)
_ELEMENTWISE = (
    Gap("Expm1 Log1p", LACKS, elementwise.by_formula),
    Gap("Cosh Sinh", "overflows too early in {op}", elementwise.by_formula, is_silent=True),
    Gap(
        "Asinh",
        "gives -inf for {op} far below 0",
        elementwise.asinh,
        elementwise.may_be_negative,
        is_silent=True,
    ),
    unreliable("Pow", elementwise.integer_power, is_integer),
    Gap(
        "Pow",
        "gives NaN for a negative base unless the exponent is one constant",
        elementwise.power,
        elementwise.may_lose_the_sign,
        is_silent=True,
    ),
    unreliable("BitShift", elementwise.shift_right, elementwise.may_shift_out_the_sign),
    Gap("CastLike", "fails to import some empty operands of {op}", elementwise.cast_like),
    Gap(
        "BlackmanWindow HammingWindow HannWindow",
        "takes `periodic` for a number, and not for a flag",
        None,
        lambda node, _: attribute(node, "periodic", 1) not in (0, 1),
        is_silent=True,
    ),
    Gap("Shrink", "rejects {op} of integers", elementwise.shrink, is_integer),
    Gap("Softsign", "lowers {op} only from opset 22 on", elementwise.softsign),
    Gap(
        "Range",
        "fails on some {op}s that count down",
        generators.range_from_zero,
        generators.may_count_down,
    ),
    Gap(
        "Equal",
        "takes a NaN to equal itself",
        not_a_number.is_a_number,
        not_a_number.compares_with_itself,
        is_silent=True,
    ),
    Gap(
        "Max Mean Min Sum",
        "rejects a {op} that broadcasts three operands",
        elementwise.in_pairs,
        elementwise.broadcasts_many,
    ),
    Gap(
        "HammingWindow",
        "gives {op} the coefficients of opset 17",
        generators.hamming_window,
        lambda _, analysis: analysis.model.opset_imports[""] >= 29,
        is_silent=True,
    ),
)
_INDEXING = (
    Gap("ConstantOfShape", "rejects a {op} whose number of axes is dynamic", None, is_dynamic),
    Gap("Compress", LACKS, indexing.compress),
    Gap("ReverseSequence", LACKS, indexing.reverse_sequence),
    Gap("TensorScatter", LACKS, indexing.tensor_scatter),
    Gap("Col2Im", LACKS, indexing.columns_to_image),
    Gap(
        "ConcatFromSequence",
        "rejects a list that a Loop builds",
        lists.join_rows,
        lists.is_built_in_a_loop,
    ),
    Gap("ConcatFromSequence", LACKS, sequences.concat_from_sequence),
    Gap("SequenceAt", "rejects a SequenceMap", sequences.item_of_a_map, mapped_tensor),
    unreliable("SequenceAt", sequences.item_of_a_split, sequences.reads_a_split),
    unreliable(
        "ScatterElements", indexing.scatter_elements, has("reduction", "max", "min", "mean")
    ),
    Gap("ScatterND", "rejects {op} with {form}", indexing.scatter_mean, has("reduction", "mean")),
    Gap("CenterCropPad", "crashes on {op} with dynamic dims", indexing.center_crop_pad, is_dynamic),
    Gap(
        "Squeeze",
        "fails on some {op}s of a dynamic dim",
        indexing.squeeze,
        indexing.drops_a_dynamic_axis,
    ),
    Gap("TopK", "rejects {op} with {form}", indexing.sorted_top_k, has("sorted", 0)),
)
IDLE_PADS = unreliable(
    "AveragePool LpPool MaxPool", pool_padding.without_pads, pool_padding.has_idle_pads
)
_WINDOWS = (
    IDLE_PADS,
    unreliable("GridSample", by_gather.grid_sample, by_gather.needs_gather),
    _of_onnxruntime("GridSample", by_gather.grid_sample),
    Gap("RoiAlign", LACKS, by_gather.roi_align),
    Gap("DeformConv", LACKS, by_gather.deform_conv),
    Gap("DFT", LACKS, fourier.dft),
    Gap("STFT", LACKS, fourier.stft),
    unreliable("AveragePool", pools.average_pool, pools.is_unusual),
    unreliable("MaxPool", pools.max_pool, pools.is_unusual),
    unreliable("LpPool", pools.lp_pool),
    unreliable("MaxUnpool", pools.max_unpool),
    Gap(
        "Conv AveragePool MaxPool",
        "mistakes the size of a {op}'s only window along an axis",
        lone_windows.cut_off_unread,
        lone_windows.unread_ends,
        is_silent=True,
    ),
    Gap(
        "Conv",
        "rejects a depthwise {op} in 3-D",
        products.depthwise_conv,
        products.is_depthwise_in_3d,
    ),
)
_SUMS = (
    Gap("MatMul", "rejects some {op}s with a vector", products.matmul, products.has_a_vector),
    Gap("Gemm", "lowers {op} only for matrices", products.gemm, products.is_no_matrix),
    Gap(
        "Gemm",
        "ignores the alpha of a {op} without a bias, and reads a bias whose beta is 0",
        products.gemm,
        products.lacks_a_term,
        is_silent=True,
    ),
    Gap("Einsum", "fails on many forms of {op}", einsum.einsum),
    Gap("Det", "gives NaN for {op} at a pivot of 0", products.determinant, is_silent=True),
    Gap("ReduceLogSumExp", "overflows in {op}", reductions.log_sum_exp, is_silent=True),
    unreliable("ReduceMean", reductions.mean_by_sum, is_integer),
    Gap(
        "ReduceMean",
        "gives NaN for a {op} of no terms",
        reductions.mean_by_sum,
        reductions.may_have_no_terms,
        is_silent=True,
    ),
    unreliable("ReduceL2 ReduceLogSum", reductions.function_of_a_sum, is_integer),
    Gap(
        "ReduceL2 ReduceLogSum",
        "crashes on a {op} of one term",
        reductions.function_of_a_sum,
        reductions.keeps_its_shape,
    ),
    Gap(
        "CumSum",
        "takes each term off an exclusive {op} again, so that a large one wipes out the others",
        reductions.sum_of_shifted,
        reductions.excludes_a_float,
        is_silent=True,
    ),
    Gap("ReduceProd", "rejects {op} with dynamic dims", reductions.product, is_dynamic),
    Gap("CumProd", LACKS, reductions.cumulative_product),
    Gap("LogCumSumExp", LACKS, reductions.log_cumulative_sum_exp),
    unreliable(
        "ArgMax ArgMin", reductions.last_extreme, reductions.takes_the_last_of_a_dynamic_axis
    ),
    Gap("LpNormalization", "gives NaN for {op} of zeros", reductions.normalize, is_silent=True),
    Gap("LRN", "rejects {op} with dynamic dims", reductions.local_response, is_dynamic),
    Gap(
        "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss",
        "compiles few forms of {op}",
        losses.masked_sum,
    ),
)
OPERATORS = (
    *(*_NARROW_TYPES, *_ELEMENTWISE, *_INDEXING, *_WINDOWS, *_SUMS),
    unreliable("Scan", scans.scan),
    Gap(
        "NonMaxSuppression",
        "fails on {op} with a threshold, or several classes or images",
        suppression.suppress,
    ),
)

INSTANCE_NORM = (
    Gap(
        "InstanceNormalization",
        "gives wrong values for {op} over a dynamic dim",
        instance_norm.instance_norm,
        instance_norm.has_dynamic_rows,
        is_silent=True,
    ),
)
PIXEL_SHUFFLE = (
    Gap(
        "DepthToSpace SpaceToDepth",
        "puts the channels in the wrong places in {op} with {form}",
        pixel_shuffle.pixel_shuffle,
        has("mode", "CRD"),
        is_silent=True,
    ),
    unreliable("DepthToSpace SpaceToDepth", pixel_shuffle.pixel_shuffle, is_dynamic),
)
EXPAND_RANK = (
    Gap(
        "Expand",
        "rejects an {op} that has fewer sizes than its input has axes",
        expand_rank.size_every_axis,
        expand_rank.lacks_sizes,
    ),
)
RESIZE_AXES = (
    Gap(
        "Resize",
        "rejects a {op} with axes, or with empty sizes",
        resize_axes.resize_every_axis,
        resize_axes.has_axes_or_empty_sizes,
    ),
)
RESIZE_MODES = (
    Gap(
        "Resize",
        "cannot resize {form}",
        resize_by_gather.resize_by_gather,
        resize_by_gather.unusual_setting,
    ),
)
CONV_TRANSPOSE = (
    Gap(
        "ConvTranspose",
        "fails on a {op} with groups, uneven pads or an output_shape",
        conv_transpose.plain_conv_transpose,
        conv_transpose.is_grouped_or_uneven,
    ),
    Gap(
        "ConvTranspose",
        "misplaces the output padding of a {op} whose pads are as long as its kernel",
        conv_transpose.plain_conv_transpose,
        conv_transpose.crops_and_grows,
        is_silent=True,
    ),
)
POOL_PADDING = (
    Gap(
        "MaxPool AveragePool",
        "pads a dynamic dim wrongly in a {op} with auto_pad",
        pool_padding.pad_then_pool,
        pool_padding.pads_a_dynamic_side,
        is_silent=True,
    ),
)
PADS = (
    Gap(
        "Pad",
        "does not compile a {op} with {form}",
        pad_modes.pad_by_gather,
        has("mode", "reflect", "wrap"),
    ),
    Gap("Pad", "rejects negative pads", pad_modes.pad_by_gather, pad_modes.has_negative_pads),
    Gap(
        "Pad",
        "writes outside its result where a computed pad is negative",
        pad_modes.pad_by_gather,
        pad_modes.may_crop_at_run_time,
        is_silent=True,
    ),
    Gap(
        "Pad",
        "rejects a {op} in edge mode whose pads are computed",
        pad_modes.pad_by_gather,
        pad_modes.repeats_edge_at_run_time,
    ),
    Gap(
        "Pad",
        "lowers a {op} in edge mode only for the sides of an image",
        pad_modes.pad_by_gather,
        pad_modes.repeats_edge_of_no_image,
    ),
)
BACKWARD_SLICES = (
    Gap(
        "Slice",
        "reads past the end when a backward {op} starts beyond it",
        backward_slices.clamp_starts,
        backward_slices.may_start_past_the_end,
        is_silent=True,
    ),
)
GRID_SAMPLE = (
    Gap(
        "GridSample",
        "gives wrong values for a {op}'s points outside the image",
        grid_sample.frame_image,
        grid_sample.may_leave_the_image,
        is_silent=True,
    ),
)
RECURRENT = (
    Gap(
        "RNN GRU LSTM",
        "gives wrong values for {op} with these activations",
        recurrent.as_loop,
        recurrent.has_other_activations,
        is_silent=True,
    ),
    Gap(
        "RNN GRU LSTM",
        "ignores the sequence_lens and the peepholes of {op}",
        recurrent.as_loop,
        recurrent.has_lengths_or_peepholes,
        is_silent=True,
    ),
    Gap(
        "RNN GRU LSTM",
        "compiles {op} only forwards, at static sizes and with no clip",
        recurrent.as_loop,
        recurrent.is_unusual,
    ),
    Gap(
        "LSTM",
        "gives wrong values for {op} after some Transposes and Reshapes",
        recurrent.as_loop,
        is_silent=True,
    ),
)
LOOPS = (
    Gap(
        "Loop",
        "heeds either the trip count or the condition of a {op}, and never both",
        loop_outputs.carry_outputs,
        trip_counts.may_stop_early,
        is_silent=True,
    ),
    Gap(
        "Loop",
        "rejects a {op} with scan outputs",
        loop_outputs.carry_outputs,
        loop_outputs.has_scan_outputs,
    ),
)
BROADCASTS = (
    Gap(
        " ".join(sorted(BROADCASTING)),
        "does not broadcast the dynamic dim {form} when it is 1",
        explicit_broadcast.gather_to_full_length,
        explicit_broadcast.dim_that_may_be_one,
        is_silent=True,
    ),
)
RESHAPES = (
    Gap(
        "Reshape",
        "may merge the wrong dims in a {op} of several dynamic dims",
        explicit_reshape.through_rank_1,
        explicit_reshape.merges_dynamic_dims,
        is_silent=True,
    ),
    Gap(
        "Reshape",
        "may misread a 0 or a -1 in the target of a dynamic {op}",
        explicit_reshape.spell_out_target,
        explicit_reshape.has_open_target,
    ),
)


def unlowered(measured: Measured) -> tuple[Gap, ...]:
    """The standard operators that compiled in no case of the sweep, and have no gap above."""
    covered = {name for gap in OPERATORS if gap.when is None for name in gap.operators.split()}
    names = sorted(name for name in measured.unlowered - covered if "." not in name)
    return (
        # ONNX's definition applies such a cap, and runtimes do not.
        Gap(
            "Attention",
            "has no lowering for {op} with a negative softcap",
            None,
            lambda node, _: attribute(node, "softcap", 0) < 0,
        ),
        Gap(" ".join(names), LACKS, definitions.by_definition),
    )
