"""The pass that makes Resize's `scales` input valid."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import constant_tensor, is_standard, nodes_of
from onnx_mend.ir_utils.rewriting.editing import prune
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.request import set_flag

_FLOAT = ir.DataType.FLOAT
_SIZES = 3


@dataclass
class MendResizeScales(Pass):
    """Mends Resize scales that are not float32, are empty behind a Cast, or come with sizes."""

    name: ClassVar[str] = "mend-resize-scales"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        """Scales and sizes that disagree are refused, unless the sizes are set by hand."""
        nodes = nodes_of(model.graph, "Resize", "Upsample")
        if not nodes:
            return False
        mender = _Mender(context.analysis(model), Rewriter(model), context)
        changes = [mender.mend(node) for node in nodes]
        return any(changes)


@dataclass
class _Mender:
    analysis: ShapeAnalysis
    rewriter: Rewriter
    context: PassContext

    def mend(self, node: ir.Node) -> bool:
        index = 2 if node.op_type == "Resize" and self.rewriter.opset >= 11 else 1
        scales = node.inputs[index] if index < len(node.inputs) else None
        if scales is None:
            return False
        self.rewriter.before(node)
        fact = self.analysis.fact(scales)
        sizes = node.inputs[_SIZES] if len(node.inputs) > _SIZES else None
        has_sizes = sizes is not None and self.analysis.fact(sizes).static_shape != (0,)
        if has_sizes and fact.static_shape == (0,):
            is_plain = constant_tensor(scales) is not None and fact.dtype == _FLOAT
            return not is_plain and self._drop(
                node, index, "scales: computed and empty -> left out"
            )
        if has_sizes and fact.static_shape is not None:
            return self._choose(node)
        if fact.dtype in (None, _FLOAT):
            return False
        tensor, producer = constant_tensor(scales), scales.producer()
        source = producer.inputs[0] if producer and is_standard(producer, "Cast") else None
        if tensor is not None:
            wide = self.rewriter.constant(tensor.numpy(), np.float32)
        elif source is not None and self.analysis.fact(source).dtype == _FLOAT:
            wide = source
        else:
            wide = self.rewriter.add("Cast", scales, to=int(_FLOAT))
        return self._set(node, index, wide, f"scales: {fact.dtype} -> FLOAT")

    def _choose(self, node: ir.Node) -> bool:
        """Both are given, and the operator takes one."""
        shape, scales, sizes = (self.analysis.fact(node.inputs[i]) for i in (0, 2, _SIZES))
        if node.name in self.context.request.overrides:
            return self._drop(node, 2, "scales: left out, since the sizes are set by hand")
        if sizes.ints is not None and not any(sizes.ints):
            return self._drop(node, _SIZES, "sizes: all 0 beside scales -> left out")
        if scales.floats is not None and not any(scales.floats):
            return self._drop(node, 2, "scales: all 0 beside sizes -> left out")
        axes = node.attributes.get_ints("axes") or range(shape.rank or 0)
        if shape.shape and scales.floats and sizes.dims and len(axes) == len(sizes.dims):
            ratios = (scale.as_integer_ratio() for scale in scales.floats if math.isfinite(scale))
            # Where the product is whole, both ways sample the same points.
            products = [(shape.shape[a] * over, under) for a, (over, under) in zip(axes, ratios)]
            if products == [
                (size * under, under) for size, (_, under) in zip(sizes.dims, products)
            ]:
                return self._drop(node, _SIZES, "sizes: left out, since the scales say the same")
        spatial = [axis % shape.rank for axis in axes if axis not in (0, 1)] if shape.rank else []
        self.context.refuse(
            "resize-scales",
            node.name,
            "its scales and its sizes disagree, and nothing favours either",
            f"give the sizes: {set_flag(node.name, spatial or ['AXIS'])}",
        )
        return False

    def _drop(self, node: ir.Node, index: int, message: str) -> bool:
        is_required = index != _SIZES and self.rewriter.opset < 13
        return self._set(
            node, index, self.rewriter.constant([], np.float32) if is_required else None, message
        )

    def _set(self, node: ir.Node, index: int, value: ir.Value | None, message: str) -> bool:
        old = node.inputs[index]
        node.replace_input_with(index, value)
        prune(old)
        self.context.report_repair("resize-scales", node, message)
        return True
