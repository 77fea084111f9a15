"""Resize, one axis at a time: gather each output position's neighbours, weigh them, and sum."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute, is_standard
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import (
    Ops,
    is_dynamic,
    is_integer,
    lowering,
    operands,
)
from onnx_mend.passes.lowering.formulas import formula
from onnx_mend.passes.lowering.sampling.resize_axes import has_sizes

_FLOAT, _INT64 = ir.DataType.FLOAT, ir.DataType.INT64
_CROP = "tf_crop_and_resize"
_NEAREST_MAPPINGS = ("half_pixel", "asymmetric")
_MAPPINGS = (*_NEAREST_MAPPINGS, "pytorch_half_pixel", "align_corners")
_DEFAULTS = {
    "antialias": 0,
    "exclude_outside": 0,
    "extrapolation_value": 0.0,
    "keep_aspect_ratio_policy": "stretch",
}


def unusual_setting(node: ir.Node, analysis: ShapeAnalysis) -> str | None:
    """In words: how a Resize differs from PyTorch's commonest ones of an NCHW image."""
    if len(node.inputs) < 3:
        return None
    mode, mapping = attribute(node, "mode", "nearest"), _mapping(node)
    defaults = _DEFAULTS | ({"cubic_coeff_a": -0.75} if mode == "cubic" else {})
    for name, default in defaults.items():
        if attribute(node, name, default) != default:
            return f"with {name}={attribute(node, name)}"
    if mapping not in (_NEAREST_MAPPINGS if mode == "nearest" else _MAPPINGS):
        return f"in {mode} mode with {mapping}"
    if mode != "nearest" and is_integer(node, analysis):
        return f"integers in {mode} mode"
    source, result = analysis.fact(node.inputs[0]).shape, analysis.fact(node.outputs[0]).shape
    if source and result and (len(source) != 4 or _changes_channels(source, result)):
        return "other axes than the last two of four"
    scales = analysis.fact(node.inputs[2]).floats or ()
    odd = (scale for dim, scale in zip(source or (), scales) if _rounds_two_ways(dim, scale))
    return next((f"by {scale:g}, whose size it rounds down too far" for scale in odd), None)


def _rounds_two_ways(dim: Dim, scale: float) -> bool:
    """10 times 0.7 is 7 in onnxruntime's float32, and 6 in the importer's shape inference."""
    return isinstance(dim, int) and int(np.float32(dim) * np.float32(scale)) != int(dim * scale)


def follows_a_dynamic_resize(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return is_standard(operands(node, 4)[0].producer(), "Resize") and is_dynamic(node, analysis)


@lowering(models="*")
def resize_by_gather(node: ir.Node, rewriter: Rewriter) -> None:
    x, _, scales, _ = operands(node, 4)
    dtype, is_nearest = rewriter.dtype(x), attribute(node, "mode", "nearest") == "nearest"
    if not is_nearest and not dtype.is_floating_point():
        raise CannotRewrite("interpolating integers is not covered")
    known, old = rewriter.fact(scales).floats, rewriter.dims(x)
    common = _common_scale(node, rewriter)
    if common is None and "axes" in node.attributes:
        raise CannotRewrite("it still has axes")
    axes = sorted(axis % len(old) for axis in attribute(node, "axes", range(len(old))))
    lines = []
    for axis in axes:
        new = _result_dim(node, rewriter, axis, common)
        if old[axis] != new or (known and known[axis] != 1) or _is_cropped(node, rewriter, axis):
            lines.append(_Axis(node, rewriter, axis, old[axis], new, common))
    for line in lines:
        x = line.pick(x) if is_nearest else line.blend(x, dtype)
    for line in lines if _mapping(node) == _CROP else ():
        x = line.extrapolate(x)
    rewriter.replace_node(node, x)


def _mapping(node: ir.Node) -> str:
    return str(attribute(node, "coordinate_transformation_mode", "half_pixel"))


def _changes_channels(source: tuple[Dim, ...], result: tuple[Dim, ...]) -> bool:
    """Sizes that come from data are taken to keep them."""
    return any(
        old != new and dims.symbols_of(new) <= dims.symbols_of(*source)
        for old, new in zip(source[:2], result)
    )


def _is_cropped(node: ir.Node, rewriter: Rewriter, axis: int) -> bool:
    if _mapping(node) != _CROP:
        return False
    region = rewriter.fact(node.inputs[1]).floats
    return region is None or region[axis :: len(region) // 2] != (0, 1)


def _common_scale(node: ir.Node, rewriter: Rewriter) -> ir.Value | None:
    """The one scale of all resized axes, under a `keep_aspect_ratio_policy`."""
    policy = attribute(node, "keep_aspect_ratio_policy", "stretch")
    if policy == "stretch" or not has_sizes(node, rewriter.analysis):
        return None
    if _mapping(node) == _CROP:
        raise CannotRewrite(f"{_CROP} with a keep_aspect_ratio_policy is not covered")
    x, _, _, sizes = operands(node, 4)
    shape = rewriter.dims(x)
    old = rewriter.builder.shape([shape[at] for at in attribute(node, "axes", range(len(shape)))])
    ratios = rewriter.add("Div", rewriter.cast(sizes, _FLOAT), rewriter.cast(old, _FLOAT))
    return rewriter.add("ReduceMin" if policy == "not_larger" else "ReduceMax", ratios, keepdims=0)


def _result_dim(node: ir.Node, rewriter: Rewriter, axis: int, common: ir.Value | None) -> Dim:
    x, _, scales, sizes = operands(node, 4)
    found = (rewriter.fact(node.outputs[0]).shape or ())[axis]
    if rewriter.is_known_before(node, found):
        return found
    op, index, old = Ops(rewriter), rewriter.constant(axis), rewriter.dims(x)[axis]
    if common is not None:
        size = op.Add(op.Mul(common, old), 0.5)
    elif has_sizes(node, rewriter.analysis):
        size = op.Gather(sizes, index)
    else:
        size = op.Mul(op.Gather(scales, index), old)
    return rewriter.dim_of(rewriter.cast(size, _INT64))


class _Axis:
    """Resizes along one axis. Positions are float32, as in onnxruntime."""

    def __init__(
        self,
        node: ir.Node,
        rewriter: Rewriter,
        axis: int,
        old: Dim,
        new: Dim,
        scale: ir.Value | None,
    ) -> None:
        self._node, self._rewriter, self._axis = node, rewriter, axis
        self._old, self._new = old, new
        self._rank = rewriter.rank(operands(node, 4)[0])
        if scale is not None:
            self._scale = scale
        elif has_sizes(node, rewriter.analysis):
            self._scale = self._op("Div", self._float(new), self._float(old))
        else:
            self._scale = rewriter.add("Gather", node.inputs[2], rewriter.builder.scalar(axis))

    def pick(self, x: ir.Value) -> ir.Value:
        """The nearest element."""
        op, at = self._op, self._positions()
        rounding = attribute(self._node, "nearest_mode", "round_prefer_floor")
        if rounding.startswith("round"):
            at = op("Add", at, -0.5 if rounding == "round_prefer_floor" else 0.5)
        return self._gather(
            x, op("Ceil" if rounding in ("ceil", "round_prefer_floor") else "Floor", at)
        )

    def blend(self, x: ir.Value, dtype: ir.DataType) -> ir.Value:
        """The weighted sum of the neighbours. To antialias, a shrinking axis takes more of them."""
        op, rewriter, is_cubic = self._op, self._rewriter, attribute(self._node, "mode") == "cubic"
        reach: Dim = 2 if is_cubic else 1
        if antialias := attribute(self._node, "antialias"):
            reach = reach * (self._old // dims.maximum(self._new, 1) + 1)
        at = rewriter.unsqueeze(self._positions(), 1)
        offsets = op(
            "Sub", rewriter.cast(rewriter.arange(2 * reach), _FLOAT), self._float(reach - 1)
        )
        taps = op("Add", op("Floor", at), offsets)
        distance = op("Abs", op("Sub", taps, at))
        if antialias:
            distance = op("Mul", distance, op("Min", self._scale, 1))
        if is_cubic:
            sharpness = rewriter.number(attribute(self._node, "cubic_coeff_a", -0.75), _FLOAT)
            weights = formula(rewriter, "sampling.keys_cubic", distance, sharpness)
        else:
            weights = formula(rewriter, "sampling.tent", distance)
        if attribute(self._node, "exclude_outside"):
            weights = op("Where", op("Equal", taps, self._clamp(taps)), weights, 0)
        weights = op("Div", weights, rewriter.add_with_axes("ReduceSum", weights, [1]))
        weights = rewriter.unsqueeze(
            rewriter.cast(weights, dtype), *range(2, 1 + self._rank - self._axis)
        )
        terms = op("Mul", self._gather(x, taps), weights)
        return rewriter.add_with_axes("ReduceSum", terms, [self._axis + 1], keepdims=0)

    def extrapolate(self, x: ir.Value) -> ir.Value:
        """Fills in the positions that a crop puts outside the image."""
        at, rewriter = self._positions(), self._rewriter
        is_inside = self._op("Equal", at, self._clamp(at))
        is_inside = rewriter.unsqueeze(is_inside, *range(1, self._rank - self._axis))
        filler = rewriter.number(attribute(self._node, "extrapolation_value", 0.0), x)
        return rewriter.add("Where", is_inside, x, filler)

    def _cropped_positions(self, steps: ir.Value, old: ir.Value, new: ir.Value) -> ir.Value:
        op, rewriter = self._op, self._rewriter
        region, last = rewriter.cast(operands(self._node, 4)[1], _FLOAT), op("Sub", old, 1)
        start, end = (
            op("Gather", region, rewriter.constant(self._axis + n)) for n in (0, self._rank)
        )
        along = op(
            "Div", op("Mul", op("Mul", steps, op("Sub", end, start)), last), op("Sub", new, 1)
        )
        middle = op("Mul", op("Mul", op("Add", start, end), 0.5), last)
        return op("Where", op("Greater", new, 1), op("Add", op("Mul", start, last), along), middle)

    def _positions(self) -> ir.Value:
        """Where in the input each output element lies."""
        op, mapping = self._op, _mapping(self._node)
        old, new = self._float(self._old), self._float(self._new)
        steps = self._rewriter.cast(self._rewriter.arange(self._new), _FLOAT)
        if mapping == _CROP:
            return self._cropped_positions(steps, old, new)
        if mapping == "asymmetric":
            return op("Div", steps, self._scale)
        if mapping == "align_corners":
            return op("Div", op("Mul", steps, op("Sub", old, 1)), op("Max", op("Sub", new, 1), 1))
        centres = op("Div", op("Add", steps, 0.5), self._scale)
        if mapping == "tf_half_pixel_for_nn":
            return centres
        at = op("Sub", centres, 0.5)
        if mapping == "pytorch_half_pixel":
            return op("Where", op("Greater", new, 1), at, 0)
        if mapping == "half_pixel_symmetric":
            return op("Add", at, op("Mul", op("Sub", old, op("Div", new, self._scale)), 0.5))
        return at

    def _gather(self, x: ir.Value, at: ir.Value) -> ir.Value:
        indices = self._rewriter.cast(self._clamp(at), _INT64)
        return self._rewriter.add("Gather", x, indices, axis=self._axis)

    def _clamp(self, at: ir.Value) -> ir.Value:
        return self._op("Min", self._op("Max", at, 0), self._float(self._old - 1))

    def _float(self, dim: Dim) -> ir.Value:
        return self._rewriter.cast(self._rewriter.builder.scalar(dim), _FLOAT)

    def _op(self, op_type: str, *inputs: ir.Value | float) -> ir.Value:
        constant = self._rewriter.constant
        values = (v if isinstance(v, ir.Value) else constant(v, np.float32) for v in inputs)
        return self._rewriter.add(op_type, *values)
