"""The lengths that onnxruntime's GroupQueryAttention takes.

Its inputs must agree in ways that no shape shows, and its kernel refuses sizes that the formula
allows, such as several rows of new tokens after a cache.
"""

from __future__ import annotations

from collections.abc import Iterator

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import optional_input
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis

OP_TYPE = "GroupQueryAttention"
_QUERY, _PAST, _LAST_INDICES, _TOTAL, _COSINES, _POSITIONS, _BIAS = 0, 3, 5, 6, 7, 9, 10
POSITION_TABLE = {(OP_TYPE, _POSITIONS): _COSINES}


def growing_caches(model: ir.Model, analysis: ShapeAnalysis | None = None) -> Iterator[Limit]:
    """`total == past + seq`. The operator runs on less, but then ignores part of its cache."""
    for node in (node for node in model.graph if node.op_type == OP_TYPE):
        analysis = analysis or ShapeAnalysis(model).run()
        lengths, total = _lengths(node, analysis), _total(node, analysis)
        # A total that is a number, or the cache's own length, speaks of one shared buffer.
        if lengths and total is not None and total != lengths[0] and not isinstance(total, int):
            yield Limit(total, "==", lengths[0] + lengths[1], node.name)


def longest_length(node: ir.Node, index: int, analysis: ShapeAnalysis) -> Dim | None:
    """The largest valid value of an operand that counts the tokens so far."""
    if node.op_type != OP_TYPE or index not in (_LAST_INDICES, _TOTAL):
        return None
    total, lengths = _total(node, analysis), _lengths(node, analysis)
    if total is None and lengths:
        total = lengths[0] + lengths[1]
    return None if total is None else total - int(index == _LAST_INDICES)


def _total(node: ir.Node, analysis: ShapeAnalysis) -> Dim | None:
    """The number of all tokens. If it is fed, it must be the width of the bias."""
    total, bias = (analysis.fact(optional_input(node, it)) for it in (_TOTAL, _BIAS))
    return next(iter(total.dims or (bias.shape or ())[-1:]), None)


def _lengths(node: ir.Node, analysis: ShapeAnalysis) -> tuple[Dim, Dim] | None:
    """The length of the cache, and the number of new tokens."""
    query, past = (analysis.fact(optional_input(node, it)).shape or () for it in (_QUERY, _PAST))
    return (past[2], query[1]) if (len(query), len(past)) == (3, 4) else None
