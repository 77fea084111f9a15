"""Makes a model fail outside its limits, where no node of its own would."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.rewriter import Rewriter

# onnxruntime has a Where for these.
_CARRIERS = (ir.DataType.FLOAT, ir.DataType.FLOAT16, ir.DataType.INT64, ir.DataType.INT32)


def excess(limit: Limit) -> Dim:
    """0 where the limit holds, and more where it does not."""
    over = limit.right - limit.left if limit.relation == ">=" else limit.left - limit.right
    return dims.maximum(over, -over if limit.relation == "==" else 0)


def guard_limits(rewriter: Rewriter, limits: Sequence[Limit]) -> None:
    """Adds an Expand that fails outside the limits, and whose name says them.

    A node that changes nothing hangs it on an output, so that it is not dead code.
    """
    graph = rewriter.graph
    last = next((v for v in graph.outputs if v.producer() and v.dtype in _CARRIERS), None)
    carrier = last or next(v for v in graph.outputs if v.producer())
    rewriter.before(None)
    pair = rewriter.builder.expand(rewriter.constant([True, True]), [2 + sum(map(excess, limits))])
    check = pair.producer()
    assert check is not None
    check.name = f"{check.name}: needs {', and '.join(limit.in_words() for limit in limits)}"
    holds = rewriter.add("Gather", pair, rewriter.constant(0))
    if last is not None:
        same = rewriter.add("Where", holds, carrier, carrier)
    else:
        one = rewriter.add("Cast", holds, to=int(ir.DataType.INT64))
        same = rewriter.add(
            "Reshape", carrier, rewriter.add("Mul", rewriter.add("Shape", carrier), one)
        )
    readers = tuple(carrier.uses())
    rewriter.replace(carrier, same)
    for reader, index in readers:
        reader.replace_input_with(index, carrier)
