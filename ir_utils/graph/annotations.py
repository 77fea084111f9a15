"""Reads and withdraws the sizes that annotations claim."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.dims.text import parse_dim
from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.graph.nodes import computed_values
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis

_GENERATED = re.compile(
    r".*_dim_\d+|unk__\d+|unknown_\d+|[su]\d+|p2o\..*|DynamicDimension\.\d+|\W*"
)


def is_made_up(name: str) -> bool:
    """Whether a dim's name is one that a tool generates, and so no part of an interface."""
    return _GENERATED.fullmatch(name) is not None


def claimed_dims(value: ir.Value, rank: int, names: Collection[str]) -> list[Dim | None]:
    """What the annotation says of each axis, where that is a size in terms of these input dims."""
    if value.shape is None or len(value.shape) != rank:
        return [None] * rank
    known = frozenset(names)
    return [
        (dim if dim > 0 else None) if isinstance(dim, int) else _parsed(dim.value, known)
        for dim in value.shape
    ]


def has_other_size(value: ir.Value, analysis: ShapeAnalysis) -> bool:
    """Whether the annotation gives an axis one number, and the inputs give it another."""
    shape = analysis.fact(value).shape or ()
    claims = zip(claimed_dims(value, len(shape), ()), shape)
    return any(
        isinstance(claim, int) and isinstance(dim, int) and claim != dim for claim, dim in claims
    )


def forget_claims(model: ir.Model) -> None:
    """Drops every size that annotations claim. The ranks stay, as do the outputs' dim names."""
    for value in computed_values(model.graph):
        if value.shape is not None:
            is_result = value.is_graph_output() and value.graph is model.graph
            value.shape = ir.Shape(
                [dim if is_result and not isinstance(dim, int) else None for dim in value.shape],
                denotations=[value.shape.get_denotation(a) for a in range(len(value.shape))],
            )


@functools.lru_cache(1024)
def _parsed(text: str | None, names: frozenset[str]) -> Dim | None:
    try:
        return (
            parse_dim(text, names) if text and (text in names or not text.isidentifier()) else None
        )
    except UsageError:
        return None
