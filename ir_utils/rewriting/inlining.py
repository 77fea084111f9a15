"""Replaces the calls of local functions by their bodies."""

from __future__ import annotations

import functools
from collections import Counter

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.graph.forms import is_same_operator
from onnx_mend.ir_utils.graph.nodes import all_nodes
from onnx_mend.ir_utils.rewriting.editing import NAME_PREFIX
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter

MAX_INLINED_NODES = 1_000_000


def inlined_size(model: ir.Model) -> int:
    """How many nodes the model has once every call is inlined. Nothing is inlined to tell."""

    @functools.cache
    def size_of(graph: ir.Graph) -> int:
        called = (model.functions.get(node.op_identifier()) for node in all_nodes(graph))
        return sum(1 if function is None else size_of(function.graph) for function in called)

    return size_of(model.graph)


def inline_functions(model: ir.Model) -> bool:
    """Inlines and removes all local functions, and says whether there were any."""
    if not model.functions:
        return False
    if (count := inlined_size(model)) > MAX_INLINED_NODES:
        raise UsageError(
            f"the local functions expand to {count:,} nodes, and {MAX_INLINED_NODES:,} is the most "
            "that can be inlined. Export the model with a Loop in place of the repeated calls."
        )
    _align_opsets(model)
    InlinePass(criteria=_CallNamer())(model)
    model.functions.clear()
    rewriter, seen = Rewriter(model), set()
    for node in all_nodes(model.graph):
        if not node.name or node.name in seen:
            node.name = rewriter.unique_name(node.name or f"{NAME_PREFIX}/{node.op_type}")
        seen.add(node.name)
    return True


def _align_opsets(model: ir.Model) -> None:
    """A function may import another opset if its operators are the same there. The inliner
    does not know that."""
    for function in model.functions.values():
        for domain in function.opset_imports.keys() - {""}:
            version = function.opset_imports[domain]
            function.opset_imports[domain] = model.opset_imports.setdefault(domain, version)
        own, declared = function.opset_imports.get(""), model.opset_imports.get("")
        op_types = {node.op_type for node in all_nodes(function.graph) if not node.domain}
        if own and declared and all(is_same_operator(it, own, declared) for it in op_types):
            function.opset_imports[""] = declared


class _CallNamer:
    """Numbers a function's names before each call is inlined, as the inliner would afterwards.

    It searches for a free number from 2 up, which is quadratic in the number of calls.
    """

    def __init__(self) -> None:
        self._stems: dict[ir.Node | ir.Value, str] = {}
        self._counts: Counter[tuple[type, str]] = Counter()

    def __call__(self, function: ir.Function) -> bool:
        for node in all_nodes(function.graph):
            named: list[ir.Node | ir.Value] = [node, *node.outputs]
            for item in named:
                if stem := self._stems.setdefault(item, item.name or ""):
                    self._counts[type(item), stem] += 1
                    count = self._counts[type(item), stem]
                    item.name = f"{stem}_{count}" if count > 1 else stem
        return True
