"""The pass `merge-casts`."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.passes.cleanup.base import CleanupRewriter, NodePass

_T = ir.DataType
# The types that hold every value of a type. Integers are not listed under floats, from which a
# cast to a narrower integer is undefined where a direct one wraps.
_HOLDS = {
    _T.BOOL: {_T.UINT8, _T.INT8, _T.INT16, _T.INT32, _T.INT64, _T.FLOAT16, _T.FLOAT, _T.DOUBLE},
    _T.UINT8: {_T.INT16, _T.INT32, _T.INT64},
    _T.INT8: {_T.INT16, _T.INT32, _T.INT64},
    _T.INT16: {_T.INT32, _T.INT64},
    _T.INT32: {_T.INT64},
    _T.FLOAT16: {_T.FLOAT, _T.DOUBLE},
    _T.FLOAT: {_T.DOUBLE},
}
_PLAIN = {*_HOLDS, _T.INT64, _T.DOUBLE}


class MergeCasts(NodePass):
    """Merges a Cast of a Cast that loses nothing."""

    name = "merge-casts"
    op_types = frozenset({"Cast"})

    def rewrite(self, node: ir.Node, source: ir.Value, rewriter: CleanupRewriter) -> None:
        found = rewriter.step_back(source, "Cast")
        if found is None:
            return
        inner, root = found
        original = rewriter.fact(root).dtype
        is_lossless = original in _HOLDS and attribute(inner, "to") in _HOLDS[original]
        if is_lossless and attribute(node, "to") in _PLAIN:
            rewriter.set_input(node, 0, root)
