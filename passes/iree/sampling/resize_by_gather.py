"""IREE resizes only the two sides of an NCHW image, and only in PyTorch's commonest modes.

Any other Resize is done one axis at a time: gather each output position's neighbours, weigh them,
and sum.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.nodes import attribute, is_standard
from onnx_mend.ir_utils.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.iree.sampling.resize_axes import has_sizes
from onnx_mend.passes.iree.workaround import Workaround, operands

_FLOAT, _INT64 = ir.DataType.FLOAT, ir.DataType.INT64
_NEAREST_MAPPINGS = ("half_pixel", "asymmetric")
_MAPPINGS = (*_NEAREST_MAPPINGS, "pytorch_half_pixel", "align_corners")
_DEFAULTS = {
    "antialias": 0,
    "exclude_outside": 0,
    "extrapolation_value": 0.0,
    "keep_aspect_ratio_policy": "stretch",
}


@dataclass
class ResizeByGather(Workaround):
    """Write the Resize forms that IREE lacks with Gather (IREE 3.14)."""

    name = "iree-resize-by-gather"
    needed_by = "3.14"
    code = "iree-resize-mode"

    def problem(self, node: ir.Node, analysis: ShapeAnalysis) -> str | None:
        if not is_standard(node, "Resize") or len(node.inputs) < 3:
            return None
        mode, mapping = attribute(node, "mode", "nearest"), _mapping(node)
        defaults = _DEFAULTS | ({"cubic_coeff_a": -0.75} if mode == "cubic" else {})
        for name, default in defaults.items():
            if attribute(node, name, default) != default:
                return f"IREE cannot resize with {name}={attribute(node, name)}"
        if mapping not in (_NEAREST_MAPPINGS if mode == "nearest" else _MAPPINGS):
            return f"IREE cannot resize in {mode} mode with {mapping}"
        source, result = analysis.fact(node.inputs[0]).shape, analysis.fact(node.outputs[0]).shape
        if source and result and (len(source) != 4 or _changes_channels(source, result)):
            return "IREE resizes only the last two of four axes"
        x = operands(node, 4)[0]
        if is_standard(x.producer(), "Resize") and not analysis.fact(x).static_shape:
            return "IREE may fail to compile a dynamic Resize of a Resize"
        return None

    def rewrite(self, node: ir.Node, rewriter: Rewriter) -> None:
        policy = attribute(node, "keep_aspect_ratio_policy", "stretch")
        if (
            _mapping(node) == "tf_crop_and_resize"
            or policy != "stretch"
            or "axes" in node.attributes
        ):
            raise CannotRewrite("tf_crop_and_resize and keep_aspect_ratio_policy are not covered")
        x, _, scales, _ = operands(node, 4)
        dtype, is_nearest = rewriter.dtype(x), attribute(node, "mode", "nearest") == "nearest"
        if not is_nearest and not dtype.is_floating_point():
            raise CannotRewrite("interpolating integers is not covered")
        known = rewriter.analysis.fact(scales).floats
        for axis, (length, wanted) in enumerate(
            zip(rewriter.dims(x), _result_dims(node, rewriter))
        ):
            if length != wanted or (known and known[axis] != 1):
                line = _Axis(node, rewriter, axis, length, wanted)
                x = line.pick(x) if is_nearest else line.blend(x, dtype)
        rewriter.replace_node(node, x)


def _mapping(node: ir.Node) -> str:
    return str(attribute(node, "coordinate_transformation_mode", "half_pixel"))


def _changes_channels(source: tuple[Dim, ...], result: tuple[Dim, ...]) -> bool:
    """Sizes that come from data are taken to keep them. IREE checks that as it runs."""
    return any(
        old != new and dims.symbols_of(new) <= dims.symbols_of(*source)
        for old, new in zip(source[:2], result)
    )


def _result_dims(node: ir.Node, rewriter: Rewriter) -> list[Dim]:
    x, _, scales, sizes = operands(node, 4)
    found = list(rewriter.analysis.fact(node.outputs[0]).shape or ())
    for axis, length in enumerate(rewriter.dims(x)):
        if rewriter.is_known_before(node, found[axis]):
            continue
        index = rewriter.builder.scalar(axis)
        if has_sizes(node, rewriter.analysis):
            size = rewriter.add("Gather", sizes, index)
        else:
            old = rewriter.cast(rewriter.builder.scalar(length), _FLOAT)
            size = rewriter.cast(
                rewriter.add("Mul", old, rewriter.add("Gather", scales, index)), _INT64
            )
        found[axis] = rewriter.dim_of(size)
    return found


class _Axis:
    """Resizes along one axis. Positions are float32, as in onnxruntime."""

    def __init__(self, node: ir.Node, rewriter: Rewriter, axis: int, old: Dim, new: Dim) -> None:
        self._node, self._rewriter, self._axis = node, rewriter, axis
        self._old, self._new = old, new
        self._rank = rewriter.rank(operands(node, 4)[0])
        if has_sizes(node, rewriter.analysis):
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
        weights = self._cubic(distance) if is_cubic else op("Max", op("Sub", 1, distance), 0)
        if attribute(self._node, "exclude_outside"):
            weights = op("Where", op("Equal", taps, self._clamp(taps)), weights, 0)
        weights = op("Div", weights, rewriter.add_with_axes("ReduceSum", weights, [1]))
        weights = rewriter.unsqueeze(
            rewriter.cast(weights, dtype), *range(2, 1 + self._rank - self._axis)
        )
        terms = op("Mul", self._gather(x, taps), weights)
        return rewriter.add_with_axes("ReduceSum", terms, [self._axis + 1], keepdims=0)

    def _positions(self) -> ir.Value:
        """Where in the input each output element lies."""
        op, mapping = self._op, _mapping(self._node)
        old, new = self._float(self._old), self._float(self._new)
        steps = self._rewriter.cast(self._rewriter.arange(self._new), _FLOAT)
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

    def _cubic(self, distance: ir.Value) -> ir.Value:
        """Keys' kernel."""
        op, a = self._op, attribute(self._node, "cubic_coeff_a", -0.75)

        def polynomial(*coefficients: float) -> ir.Value:
            total = op("Mul", distance, coefficients[0])
            for coefficient in coefficients[1:-1]:
                total = op("Mul", op("Add", total, coefficient), distance)
            return op("Add", total, coefficients[-1])

        far = op("Where", op("Less", distance, 2), polynomial(a, -5 * a, 8 * a, -4 * a), 0)
        return op("Where", op("Less", distance, 1), polynomial(a + 2, -a - 3, 0, 1), far)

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
