"""What a lowering is, and the helpers with which one reads a node and adds others."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute, is_standard, is_used
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis

MINIMUM_OPSET = 17
"""The lowerings emit operators of this opset."""

CONV_ATTRIBUTES = "auto_pad dilations group kernel_shape pads strides"

Outputs: TypeAlias = "Sequence[ir.Value | None]"
Build: TypeAlias = Callable[[ir.Node, Rewriter], "Outputs | None"]


@dataclass(frozen=True)
class Lowering:
    """One way to write a node otherwise."""

    build: Build
    """Gives the node's new outputs, or edits the node itself and gives None."""
    models: tuple[str, ...]
    """The attributes that `build` is right for at any value; `*` if it sees to them all."""
    only: Mapping[str, object]
    """The attributes that it is right for at one value."""

    def apply(self, node: ir.Node, rewriter: Rewriter) -> None:
        """Raises CannotRewrite for any other attribute, also one that a later opset brings."""
        if rewriter.opset < MINIMUM_OPSET:
            raise CannotRewrite(f"that needs opset {MINIMUM_OPSET}")
        for name in () if self.models == ("*",) else node.attributes:
            given = attribute(node, name)
            if name not in self.models and (name not in self.only or self.only[name] != given):
                raise CannotRewrite(f"{name}={given} is not covered")
        built = self.build(node, rewriter.before(node))
        if built is not None:
            outputs = [*built, *[None] * len(node.outputs)]
            require_unused(node, *(index for index, value in enumerate(outputs) if value is None))
            rewriter.before(node).replace_node(node, *outputs)


def lowering(
    models: str = "", only: Mapping[str, object] | None = None
) -> Callable[[Build], Lowering]:
    """Makes a Lowering of a function. `models` is a list of words."""
    return lambda build: Lowering(build, tuple(models.split()), only or {})


class Ops:
    """Adds nodes as in `op.Mul(x, 0.5)`.

    A number or a dim takes the type of the last value among the inputs, and a list is a shape.
    """

    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter = rewriter

    def __getattr__(self, op_type: str) -> Callable[..., ir.Value]:
        def add(*inputs: Any, **attributes: Any) -> ir.Value:
            like = [value for value in inputs if isinstance(value, ir.Value)][-1:]
            values = (self._value(given, *like) for given in inputs)
            return self._rewriter.add(op_type, *values, **attributes)

        return add

    def _value(self, given: Any, like: ir.Value | ir.DataType = ir.DataType.INT64) -> Any:
        if given is None or isinstance(given, ir.Value):
            return given
        if isinstance(given, list):
            return self._rewriter.builder.shape(given)
        return self._rewriter.number(given, like)


def is_integer(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether the first input holds integers."""
    dtype = analysis.fact(node.inputs[0]).dtype
    return dtype is not None and dtype.is_integer()


def is_float(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether the first input holds floats."""
    dtype = analysis.fact(node.inputs[0]).dtype
    return dtype is not None and dtype.is_floating_point()


def is_dynamic(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether the first input has a dim that is not a number."""
    return analysis.fact(node.inputs[0]).static_shape is None


def is_nonnegative(value: ir.Value, analysis: ShapeAnalysis) -> bool:
    """Whether no entry of a list of integers is below 0."""
    if largest := made_by(value, "Max"):
        return any(is_nonnegative(it, analysis) for it in filter(None, largest.inputs))
    entries = analysis.fact(value).dims
    is_known = entries is not None and all(map(analysis.minimums.is_nonnegative, entries))
    return is_known or made_by(value, "Abs") is not None


def statistics_type(dtype: ir.DataType) -> ir.DataType:
    """The type in which to take sums: squares overflow in half precision."""
    return dtype if dtype == ir.DataType.DOUBLE else ir.DataType.FLOAT


def attributes_of(node: ir.Node, names: str) -> dict[str, ir.Attr]:
    """Those of these attributes that the node has, to hand on."""
    return {name: node.attributes[name] for name in names.split() if name in node.attributes}


def constant_ints(rewriter: Rewriter, value: ir.Value) -> tuple[int, ...]:
    """The elements of an input that has to be known."""
    known = rewriter.fact(value).ints
    if known is None:
        raise CannotRewrite(f"{value.name!r} is not a constant")
    return known


def size_of(rewriter: Rewriter, value: ir.Value) -> Dim:
    """An integer tensor of one element as a dim."""
    known = rewriter.fact(value).dims
    if known and rewriter.builder.can_build(known[0]):
        return known[0]
    return rewriter.dim_of(rewriter.builder.reshape(rewriter.cast(value, ir.DataType.INT64), []))


def result_dims(node: ir.Node, rewriter: Rewriter) -> list[Dim]:
    """The dims of the first output, where they follow from the inputs' dims."""
    shape = rewriter.fact(node.outputs[0]).shape
    if shape is None or not all(rewriter.is_known_before(node, dim) for dim in shape):
        raise CannotRewrite("the shape of its result is not known beforehand")
    return list(shape)


def operands(node: ir.Node, count: int) -> list[Any]:
    """The first `count` inputs, with None for an absent one. Further inputs must be absent."""
    for index, value in enumerate(node.inputs[count:], count):
        if value is not None:
            raise CannotRewrite(f"its input {index} is not covered")
    return [*node.inputs, *[None] * count][:count]


def require_unset(node: ir.Node, *names: str) -> None:
    """Declines a node in which one of these attributes is on."""
    for name in names:
        if attribute(node, name):
            raise CannotRewrite(f"{name}={attribute(node, name)} is not covered")


def require_unused(node: ir.Node, *indices: int) -> None:
    """Declines a node from which one of these outputs is read."""
    for index in indices:
        if index < len(node.outputs) and is_used(node.outputs[index]):
            raise CannotRewrite(f"its output {index} is not covered")


def static_shape(rewriter: Rewriter, value: ir.Value) -> tuple[int, ...]:
    """The shape of a value that has to be static."""
    if (shape := rewriter.fact(value).static_shape) is None:
        raise CannotRewrite(f"the shape of {value.name!r} is not static")
    return shape


def choose(rewriter: Rewriter, condition: ir.Value, first: ir.Value, second: ir.Value) -> ir.Value:
    """A Where, also of booleans."""
    op = Ops(rewriter)
    if rewriter.dtype(first) == ir.DataType.BOOL:  # onnxruntime has no such Where
        return op.Or(op.And(condition, first), op.And(op.Not(condition), second))
    return op.Where(condition, first, second)


def made_by(value: ir.Value, *op_types: str) -> ir.Node | None:
    """The value's producer, if that is one of these standard operators."""
    return value.producer() if is_standard(value.producer(), *op_types) else None


def through_identities(value: ir.Value) -> ir.Value:
    """The value that this one is a plain copy of, or itself."""
    while maker := made_by(value, "Identity"):
        value = operands(maker, 1)[0]
    return value
