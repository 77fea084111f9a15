"""Every operand and attribute of ONNX that holds a size, a position or a count.

A test holds the table against the schemas: each integer is in it, or in `NO_SIZES`.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import onnx
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import optional_input
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.rules.rule import Rule
from onnx_mend.passes.rules.sizes import FIXED_KERNEL, LAYER_SETTING
from onnx_mend.passes.sizes.sites.upstream import is_margin
from onnx_mend.passes.sizes.thresholds import SMALLEST_TELLING_SIZE

ENDLESS = 2**31 - 1
"""A bound from here on means the end of the axis."""

Along = Callable[[Operation, int], Sequence[Dim]]
"""For a place with so many entries, the dim from which each may have been computed."""


@dataclass(frozen=True)
class Place:
    """An operand, or the attribute of that name which earlier opsets had in its stead."""

    name: str
    along: Along
    decided_as: tuple[str, ...] = ()
    """How a site names the slots that cover all its entries, if not by `name`."""
    stays_by: Callable[[Operation], Rule | None] = lambda _: None
    """The rule that keeps it whole, if it looks like a setting of the layer."""
    is_usual: Callable[[int, int], bool] = is_margin
    """Whether people write this entry, whatever the size that its axis had."""
    may_be_idle: bool = False
    """Whether it acts only on data that equals it."""


def _anything(op: Operation, count: int) -> list[Dim]:
    known = (dim for fact in op.inputs for dim in fact.shape or () if not isinstance(dim, int))
    return [dims.product(dict.fromkeys(known))] * count


def _last_axes(op: Operation, count: int) -> list[Dim]:
    return [*[1] * count, *op.shape(0)][-count:]


def _listed_axes(index: int, repeats: int = 1) -> Along:
    def along(op: Operation, count: int) -> list[Dim]:
        axes = op.int_list("axes", index) or range(count // repeats)
        return [op.shape(0)[axis] for axis in axes] * repeats

    return along


def _one_axis(default: int) -> Along:
    return lambda op, count: [op.shape(0)[op.axis(len(op.shape(0)), default)]] * count


def _first_axes(op: Operation, count: int) -> Sequence[Dim]:
    return op.shape(0)[op.attribute("batch_dims", 0) :][:count]


def _sides(op: Operation, count: int) -> list[Dim]:
    return [dims.product(op.shape(0)[2:])] * count


def _plain_pool(op: Operation) -> Rule | None:
    """A pool that stands in for an adaptive one has long windows that hardly overlap."""
    kernel, stride = (max(op.attribute(name, [1])) for name in ("kernel_shape", "strides"))
    if max(kernel, stride) < SMALLEST_TELLING_SIZE:
        return LAYER_SETTING
    is_unread = op.node.op_type == "LpPool" and not any(op.attribute("pads", ()))  # by any site
    # A sliding window is centred, so an even one was seldom chosen.
    return FIXED_KERNEL if kernel > 2 * stride and kernel % 2 == 1 and not is_unread else None


def _fixed_weight(op: Operation) -> Rule | None:
    """A correlation of two signals has a kernel that grows, and pads that may grow with it."""
    kernel = (op.input(3 if op.node.op_type == "QLinearConv" else 1).shape or ())[2:]
    return LAYER_SETTING if all(isinstance(it, int) for it in kernel) else None


def _is_margin_or_cap(bound: int, size: int) -> bool:
    return is_margin(bound, size) or abs(bound) > size + 1


def _is_few(count: int, _: int) -> bool:
    return abs(count) < SMALLEST_TELLING_SIZE


def _settings(*names: str) -> tuple[Place, ...]:
    return tuple(Place(name, _anything, stays_by=lambda _: LAYER_SETTING) for name in names)


def _setting_unless_copied(name: str, axis: int) -> Place:
    """One that equals this axis of the first input may have been copied from it."""
    return Place(name, lambda op, count: [op.shape(0)[axis]] * count, is_usual=operator.ne)


def _any(*names: str) -> tuple[Place, ...]:
    return tuple(Place(name, _anything) for name in names)


_WINDOW = ("kernel_shape", "strides", "pads", "dilations")
_CONVOLUTION = (
    *_settings("kernel_shape", "strides", "dilations", "group"),
    Place("pads", _anything, stays_by=_fixed_weight, is_usual=_is_few),
)
_POOL = tuple(Place(name, _sides, ("kernel_shape", "pads"), _plain_pool) for name in _WINDOW)
_RECURRENT = (*_any("sequence_lens"), *_settings("hidden_size"))
_HEADS = ("q_num_heads", "kv_num_heads")
_PACKING = _settings("radix", "bits", "group_size")
_INDICES = ("indices", "index")
_GEOMETRY = ("axes", "axis", "grid", "roi", "rois", "scales")

PLACES: Mapping[str, tuple[Place, ...]] = {
    **dict.fromkeys(("Conv", "ConvInteger", "QLinearConv"), _CONVOLUTION),
    **dict.fromkeys(("AveragePool", "LpPool", "MaxPool"), _POOL),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), _RECURRENT),
    **dict.fromkeys(("BlackmanWindow", "HammingWindow", "HannWindow"), _any("size")),
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth"), _settings("blocksize")),
    **dict.fromkeys(("DequantizeLinear", "QuantizeLinear"), _settings("block_size")),
    **dict.fromkeys(
        ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"),
        (Place("ignore_index", _one_axis(1), is_usual=lambda it, _: it < 0, may_be_idle=True),),
    ),
    **dict.fromkeys(("RandomNormal", "RandomUniform"), _any("shape")),
    **dict.fromkeys(("SequenceAt", "SequenceErase", "SequenceInsert"), _any("position")),
    **dict.fromkeys(
        ("Gather", "GatherElements", "Scatter", "ScatterElements"),
        (Place("indices", _one_axis(0), _INDICES),),
    ),
    **dict.fromkeys(("GatherND", "ScatterND"), (Place("indices", _first_axes),)),
    "AffineGrid": _any("size"),
    "Attention": (
        *_any("nonpad_kv_seqlen"),
        *_settings(*_HEADS, "left_window_size", "right_window_size"),
    ),
    "CausalConvWithState": _settings("dilation"),
    "CenterCropPad": (Place("shape", _listed_axes(2)),),
    "Col2Im": (*_any("image_shape"), *_settings("block_shape", *_WINDOW[1:])),
    "ConstantOfShape": _any("input"),
    "ConvTranspose": (*_CONVOLUTION, *_settings("output_padding"), Place("output_shape", _sides)),
    "DFT": (Place("dft_length", _anything),),
    "DeformConv": (*_CONVOLUTION, *_settings("offset_group")),
    "DequantizePacked": _settings("shape"),
    "Expand": (Place("shape", _last_axes),),
    "EyeLike": _any("k"),
    "GroupNormalization": _settings("num_groups"),
    "LRN": _settings("size"),
    "LinearAttention": _settings(*_HEADS, "v_num_heads", "chunk_size"),
    "Loop": (Place("M", _anything, ("trip count",)),),
    "MaxRoiPool": _settings("pooled_shape"),
    "MaxUnpool": (*_any("I"), Place("output_shape", _last_axes), *_settings(*_WINDOW[:3])),
    "MelWeightMatrix": _settings("num_mel_bins", "dft_length"),
    "Multinomial": _any("sample_size"),
    "NonMaxSuppression": (_setting_unless_copied("max_output_boxes_per_class", 1),),
    "OneHot": _any("depth"),
    "Pack": _PACKING,
    "Pad": tuple(
        Place(name, _listed_axes(3, 2), ("back pad",), is_usual=_is_few)
        for name in ("pads", "paddings")
    ),
    "Range": _any("start", "limit", "delta"),
    "Reshape": _any("shape"),
    "Resize": (Place("sizes", _listed_axes(4), ("scales",)),),
    "ReverseSequence": _any("sequence_lens"),
    "RoiAlign": (
        Place("batch_indices", _one_axis(0)),
        _setting_unless_copied("output_height", 2),
        _setting_unless_copied("output_width", 3),
        *_settings("sampling_ratio"),
    ),
    "RotaryEmbedding": (*_any("position_ids"), *_settings("num_heads", "rotary_embedding_dim")),
    "STFT": _settings("frame_step", "frame_length"),
    "Scan": _any("sequence_lens"),
    "Slice": (
        *(Place(name, _listed_axes(3), is_usual=_is_margin_or_cap) for name in ("starts", "ends")),
        Place("steps", _listed_axes(3), is_usual=_is_few),
    ),
    "Split": (
        Place("split", _one_axis(0), ("cut 1", "total")),
        *_settings("num_outputs"),
    ),
    "SplitToSequence": (Place("split", _one_axis(0)),),
    "TensorScatter": (Place("write_indices", _one_axis(-2)),),
    "Tile": (Place("repeats", _last_axes), *_any("tiles")),
    "TopK": (Place("K", _one_axis(-1), ("k[0]",)), Place("k", _one_axis(-1))),
    "Trilu": _any("k"),
    "Unpack": (*_any("count"), *_PACKING),
}

NO_SIZES = frozenset(
    # Axes, switches and types; then what counts things that are no axis of the data.
    """axis axes batch_axis batch_dims time_axis perm start end new_axis scan_input_axes
    scan_output_axes align_corners allowzero antialias broadcast ceil_mode center_point_box
    consumed_inputs count_include_pad detect_negative detect_positive directions exclude_outside
    exclusive fmod input_forget interleaved inverse is_case_sensitive is_causal is_test keepdims
    largest layout linear_before_reset noop_with_empty_axes onesided output_sequence periodic
    qk_matmul_output_mode reverse saturate scan_input_directions scan_output_directions
    select_last_index sorted spatial storage_order training_mode transA transB upper dtype
    output_datatype output_dtype output_type precision softmax_precision stash_type to
    B group_indices labels max_gram_length max_skip_count maxsplit min_gram_length
    ngram_counts ngram_indexes num_scan_inputs p pool_int64s sample_rate seed target value_int
    value_ints""".split()  # noqa: SIM905
)


def operand_named(node: ir.Node, name: str, opset: int) -> ir.Value | None:
    """The node's input for a place. None if it is left out, or is an attribute at this opset."""
    names = _input_names(node.op_type, opset)
    return optional_input(node, names.index(name)) if name in names else None


def holds_data(node: ir.Node, index: int, opset: int) -> bool:
    """Whether an input is none of its operator's sizes, positions, axes or quantisation steps."""
    if node.domain:
        return not node.op_type.startswith("Q")
    names = _input_names(node.op_type, opset) or [""]
    name, places = names[min(index, len(names) - 1)], PLACES.get(node.op_type, ())
    is_geometry = name in _GEOMETRY or any(name == it.name for it in places)
    return not is_geometry and not name.endswith(("_scale", "_zero_point"))


@functools.cache
def _input_names(op_type: str, opset: int) -> list[str]:
    if not onnx.defs.has(op_type, opset):
        return []
    return [it.name for it in onnx.defs.get_schema(op_type, opset).inputs]
