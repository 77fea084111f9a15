"""Input dims that follow from others, such as a mask's `past + seq`."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Expr
from onnx_mend.ir_utils.dims.text import parse_dim
from onnx_mend.ir_utils.errors import UsageError, suggest


def relation_in(text: str, names: Collection[str]) -> Expr | None:
    """The text as an expression of the named dims, or None if it is a name such as `seq-len`."""
    if text.isidentifier():
        return None
    may_be_name = text[:1].isalpha() or text[:1] == "_"
    try:
        relation = parse_dim(text)
    except UsageError:
        if may_be_name:
            return None
        raise
    unknown = sorted(name for name in dims.symbols_of(relation) if name not in names)
    if isinstance(relation, Expr) and not unknown:
        return relation
    if isinstance(relation, int):
        raise UsageError(f"the dim {text!r} is always {relation}: write that number")
    if may_be_name and (len(unknown) == len(relation.symbols) or set(text).isdisjoint("+*/%")):
        return None
    plain = [name for name in names if name.isidentifier()]
    raise UsageError(
        f"the dim {text!r} needs {unknown[0]!r} to be the name of an input's axis. "
        + suggest(unknown[0], plain)
    )


def context_axes(
    graph: ir.Graph, moved: Mapping[tuple[int, int, int], str]
) -> dict[tuple[ir.Value, int], Expr]:
    """The masks' lengths, in a move between static sizes that keeps `past + seq` as it is.

    They must follow the two dims while the model is dynamic, and then get their old size back.
    """
    totals: dict[object, Expr] = {}
    for (first, one), (second, other) in itertools.combinations(moved.items(), 2):
        total = dims.symbol(one) + dims.symbol(other)
        if first[1] + second[1] == first[2] + second[2] and isinstance(total, Expr):
            totals.setdefault(first[1] + second[1], total)
    masks = [(value, value.shape) for value in graph.inputs if totals and _may_be_mask(value)]
    return {
        (value, len(shape) - 1): totals[shape[-1]]
        for value, shape in masks
        if shape and shape[-1] in totals
    }


def _may_be_mask(value: ir.Value) -> bool:
    name = (value.name or "").lower()
    if "mask" in name or "bias" in name:
        return True
    # A quantised cache is of an integer type too, and has four axes.
    is_whole = isinstance(value.type, ir.TensorType) and not value.type.dtype.is_floating_point()
    return is_whole and (value.dtype == ir.DataType.BOOL or len(value.shape or ()) == 2)
