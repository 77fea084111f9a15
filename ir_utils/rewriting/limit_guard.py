"""Makes a model fail outside its limits, where no node of its own would."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter

# onnxruntime has a Where for these.
_CARRIERS = (ir.DataType.FLOAT, ir.DataType.FLOAT16, ir.DataType.INT64, ir.DataType.INT32)
_NEEDS, _AND = ": needs ", ", and "


def excess(limit: Limit) -> Dim:
    """0 where the limit holds, and more where it does not."""
    over = limit.right - limit.left if limit.relation == ">=" else limit.left - limit.right
    return dims.maximum(over, -over if limit.relation == "==" else 0)


def has_guard(graph: ir.Graph) -> bool:
    """Whether a guard stands in the graph."""
    return any(node.op_type == "Expand" and _NEEDS in (node.name or "") for node in graph)


def unguarded(graph: ir.Graph, limits: Sequence[Limit]) -> list[Limit]:
    """The limits that no guard in the graph names."""
    names = (node.name or "" for node in graph if node.op_type == "Expand")
    named = {words for name in names for words in name.partition(_NEEDS)[2].split(_AND)}
    return [limit for limit in limits if limit.in_words() not in named]


def guard_limits(rewriter: Rewriter, limits: Sequence[Limit]) -> None:
    """Makes a run fail outside the limits."""
    words = _AND.join(limit.in_words() for limit in limits)
    guard_output(rewriter, sum(map(excess, limits)), words)


def guard_output(rewriter: Rewriter, over: Dim, needs: str) -> None:
    """Makes a run fail at its end unless `over` is 0."""
    graph = rewriter.graph
    last = next((v for v in graph.outputs if v.producer() and v.dtype in _CARRIERS), None)
    carrier = last or next(v for v in graph.outputs if v.producer())
    readers = tuple(carrier.uses())
    guard_value(rewriter.before(None), carrier, over, needs)
    for reader, index in readers:  # they come before the guard
        reader.replace_input_with(index, carrier)


def guard_value(rewriter: Rewriter, carrier: ir.Value, over: Dim, needs: str) -> None:
    """Adds an Expand that fails unless `over` is 0, and whose name says what it needs.

    A node that changes nothing hangs it on the carrier, so that it is not dead code.
    """
    pair = rewriter.builder.expand(rewriter.constant([True, True]), [2 + over])
    check = pair.producer()
    assert check is not None
    check.name = f"{check.name}{_NEEDS}{needs}"
    holds = rewriter.add("Gather", pair, rewriter.constant(0))
    readers = tuple(carrier.uses())
    if rewriter.fact(carrier).dtype in _CARRIERS:
        same = rewriter.add("Where", holds, carrier, carrier)
    else:
        one = rewriter.add("Cast", holds, to=int(ir.DataType.INT64))
        same = rewriter.add(
            "Reshape", carrier, rewriter.add("Mul", rewriter.add("Shape", carrier), one)
        )
    own = set(carrier.uses()).difference(readers)
    rewriter.replace(carrier, same)
    for reader, index in own:
        reader.replace_input_with(index, carrier)
