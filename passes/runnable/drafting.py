"""Walks a model and rewrites nodes, raising the opset when a new node needs that."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import onnx_ir as ir

from onnx_mend.ir_utils.graph.forms import NodeForm, known_opsets, misfit
from onnx_mend.ir_utils.graph.nodes import bodies, typed_attribute
from onnx_mend.ir_utils.rewriting.editing import detach
from onnx_mend.ir_utils.rewriting.inlining import inline_functions
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.runtime import OLDEST_OPSET
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.malformed.types.signatures import groups_of
from onnx_mend.passes.opsets.conversion import convert_nodes, standard_nodes_at
from onnx_mend.passes.opsets.upgrades import inherit_labels


class _NeedsOpset(Exception):
    def __init__(self, opset: int, user: ir.Node | None) -> None:
        self.opset, self.user = opset, user


class Drafter(Rewriter):
    """A rewriter whose new nodes can be taken back, and may be newer than the model's opset."""

    _drafted: list[ir.Node]
    _body: ir.Graph | None = None

    def needs(self, opset: int) -> None:
        """Has the model converted to this opset, if it is older, and the rewrite begun again."""
        if self.opset < opset:
            raise _NeedsOpset(opset, self._anchor)

    def insert(self, node: ir.Node) -> ir.Node:
        """Raises CannotRewrite if no opset from the model's on takes the node and its types."""
        self._drafted.append(node)
        later = range(max(self.opset, OLDEST_OPSET), known_opsets("").stop)
        opset = next((it for it in later if self._fits(node, it)), None)
        if opset is None:
            raise CannotRewrite(f"ONNX has no {node.op_type} for these types")
        self.needs(opset)
        if self._body is None:
            return super().insert(node)
        self._body.append(node)
        return node

    def succeed(self, node: ir.Node, *values: ir.Value) -> None:
        """Replaces a node. If a new one gives the first value, that takes its name."""
        if (heir := values[0].producer()) in self._drafted and heir is not None:
            inherit_labels(heir, node)
        self.replace_node(node, *values)

    @contextlib.contextmanager
    def drafting(self, node: ir.Node) -> Iterator[None]:
        """New nodes go before this one. An exception takes them out again."""
        self.before(node)._drafted = []
        try:
            yield
        except (CannotRewrite, _NeedsOpset):
            for drafted in reversed(self._drafted):
                self.release(detach(drafted))
            raise

    @contextlib.contextmanager
    def inside(self, body: ir.Graph) -> Iterator[None]:
        """New nodes go at the end of a body that is being built."""
        self._body = body
        try:
            yield
        finally:
            self._body = None

    def _fits(self, node: ir.Node, opset: int) -> bool:
        if misfit(NodeForm.of(node), opset):
            return False
        groups = groups_of("", node.op_type, opset, len(node.inputs), len(node.outputs)) or ()
        return all(
            self.fact(node.inputs[index]).dtype in (None, *group.allowed)
            for group in groups
            for index in group.inputs
        )


def require(condition: Any, reason: str) -> None:
    """Declines the rewrite unless the condition holds."""
    if not condition:
        raise CannotRewrite(reason)


def redraft(
    model: ir.Model, context: PassContext, code: str, mend: Callable[[ir.Node, Drafter], bool]
) -> bool:
    """Offers each node to `mend`, in bodies too, with facts that follow the edits so far.

    `mend` says whether it changed the node. If the opset must rise, which is reported under
    `code`, the walk begins again.
    """
    is_modified = False
    while not context.is_halted:
        walk = _Walk(Drafter(model, context.analysis(model)), mend)
        need = walk.run()
        is_modified |= walk.is_modified or need is not None
        if walk.is_modified or walk.has_seeded or need:
            context.invalidate()
        if need is None:
            break
        _raise_opset(model, context, code, need)
    return is_modified


def _raise_opset(model: ir.Model, context: PassContext, code: str, need: _NeedsOpset) -> None:
    inline_functions(model)
    declared = model.opset_imports.setdefault("", need.opset)
    hint = f"export the model again at opset {need.opset}"
    if convert_nodes(model, context, standard_nodes_at(model, declared), need.opset, hint):
        message = f"its repair needs a later opset: {declared} -> {need.opset}"
        context.report_repair(code, need.user, message)
    else:
        context.is_halted = True


class _Walk:
    def __init__(self, drafter: Drafter, mend: Callable[[ir.Node, Drafter], bool]) -> None:
        self._drafter, self._mend = drafter, mend
        self.is_modified = self.has_seeded = False

    def run(self) -> _NeedsOpset | None:
        try:
            self._visit(self._drafter.graph)
        except _NeedsOpset as need:
            return need
        finally:
            self._drafter.finish()
        return None

    def _visit(self, graph: ir.Graph) -> None:
        for node in list(graph):
            for body in bodies(node):
                self._refresh(node)
                self._seed_states(node, body)
                self._visit(body)
            self.is_modified |= self._mend(node, self._drafter)
            self._refresh(node)

    def _refresh(self, node: ir.Node) -> None:
        if self.is_modified and node.graph is not None:
            self._drafter.analysis.infer_node(node)

    def _seed_states(self, loop: ir.Node, body: ir.Graph) -> None:
        """A state that passes through the faulty node is unknown, but starts as a known value."""
        analysis = self._drafter.analysis
        scanned = typed_attribute(loop, "num_scan_inputs", 0)
        has_states = loop.op_type == "Loop" or (scanned and self._drafter.opset >= 9)
        starts = loop.inputs[: len(loop.inputs) - scanned] if has_states else ()
        for state, start in zip(body.inputs, map(analysis.fact, starts)):
            if analysis.fact(state).rank is None and start.shape is not None:
                shape = tuple(analysis.fresh() for _ in start.shape)
                analysis.record(state, Fact(start.dtype, shape))
                self.has_seeded = True
