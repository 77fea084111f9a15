"""The pass `rebuild-shapes`."""

from __future__ import annotations

from collections.abc import Iterable

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.evaluation.evaluator import can_evaluate
from onnx_mend.ir_utils.graph.nodes import CONTROL_FLOW, standard_nodes
from onnx_mend.passes.cleanup.base import CleanupPass, CleanupRewriter
from onnx_mend.passes.cleanup.node_census import cheapest_choice


class RebuildShapes(CleanupPass):
    """Rebuilds shape arithmetic from the input dims, where that takes no more nodes."""

    name = "rebuild-shapes"

    def clean(self, rewriter: CleanupRewriter) -> None:
        arithmetic, readable = _find_arithmetic(rewriter)
        nodes = set(arithmetic)
        results = [node.outputs[0] for node in arithmetic if _leaves(node.outputs[0], nodes)]
        built = {old: _build(old, rewriter) for old in results if old in readable}
        # A form that the analysis cannot see through would cost the model its annotations.
        clear = {old: new for old, new in built.items() if rewriter.fact(new) == rewriter.fact(old)}
        for old, new in cheapest_choice(clear, results, nodes | _behind(clear.values())).items():
            rewriter.replace(old, new)
            rewriter.changes += 1
        rewriter.release([*built, *built.values()])
        if rewriter.changes and rewriter.analysis.unsigned:
            # The new forms need no proof of their signs, so the analysis may now get further.
            rewriter.forget_facts()


def _find_arithmetic(rewriter: CleanupRewriter) -> tuple[list[ir.Node], set[ir.Value]]:
    """The nodes that the analysis sees through, and those outputs that the builder can make."""
    arithmetic, readable = [], set()
    symbols, opset = set(rewriter.analysis.input_symbols), rewriter.opset
    for node in standard_nodes(rewriter.graph):
        for value in node.outputs:
            fact = rewriter.fact(value)
            if fact.elements is None or None in fact.elements:
                if node.graph is rewriter.graph and node.op_type not in CONTROL_FLOW:
                    _note_sources(value, symbols, rewriter)
            elif (
                len(node.outputs) == 1 and node.op_type != "Identity" and can_evaluate(node, opset)
            ):
                arithmetic.append(node)
                content = rewriter.content(value) or ()
                is_shape = fact.dtype == ir.DataType.INT64 and fact.rank in (0, 1)
                is_readable = set() < dims.symbols_of(*content) <= symbols
                if is_shape and is_readable and all(_is_safe(dim, opset) for dim in content):
                    readable.add(value)
    return arithmetic, readable


def _note_sources(value: ir.Value, symbols: set[str], rewriter: CleanupRewriter) -> None:
    """Points the builder at the first value that has a data-dependent dim, as the graph now is."""
    for axis, dim in enumerate(rewriter.fact(value).shape or ()):
        name = None if isinstance(dim, int) else dims.symbol_name(dim)
        if name is not None and name not in symbols:
            symbols.add(name)
            rewriter.analysis.sources[dim] = (value, axis)


def _is_safe(dim: Dim, opset: int) -> bool:
    """Whether computing the dim ahead of everything else is exact and cannot fail."""
    for monomial, coefficient in dims.terms_of(dim):
        if abs(coefficient) >= 2**31:
            return False
        for atom in monomial:
            if atom.kind == "floordiv" and not isinstance(atom.args[1], int):
                return False
            # Before opset 12, Min and Max would go through floats.
            if atom.kind in ("min", "max", "broadcast") and opset < 12:
                return False
            if not all(_is_safe(arg, opset) for arg in atom.args):
                return False
    return True


def _leaves(value: ir.Value, arithmetic: set[ir.Node]) -> bool:
    return value.is_graph_output() or not arithmetic.issuperset(value.consumers())


def _build(value: ir.Value, rewriter: CleanupRewriter) -> ir.Value:
    fact, builder = rewriter.fact(value), rewriter.builder
    assert fact.dims is not None
    return builder.shape(fact.dims) if fact.rank == 1 else builder.scalar(fact.dims[0])


def _behind(built: Iterable[ir.Value]) -> set[ir.Node]:
    """The builder's nodes: all from these values back to the Shape nodes."""
    found: set[ir.Node] = set()
    pending = [value.producer() for value in built]
    while pending:
        node = pending.pop()
        if node is not None and node not in found:
            found.add(node)
            if node.op_type != "Shape":
                pending += node.predecessors()
    return found
