"""The pass that gives each Expand a plain, valid shape tensor."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import constant_tensor, is_standard, nodes_of, root_graphs
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.facts import MAX_TRACKED_ELEMENTS
from onnx_mend.passes.base import Pass, PassContext

Piece: TypeAlias = "int | ir.Value"

_INT64 = ir.DataType.INT64
_MAX_DEPTH = 16


@dataclass
class MaterialiseExpand(Pass):
    """Turns Expand's -1, wrong types, scalar pieces and Where idiom into one int64 shape tensor."""

    name: ClassVar[str] = "materialise-expand"
    preserves_analysis: ClassVar[bool] = True  # only a mended fault changes a fact

    def run(self, model: ir.Model, context: PassContext) -> bool:
        """Run-time pieces stay the values that they are, so no size is baked in on the way."""
        analysis, is_modified, has_faults = context.analysis(model), False, False
        for graph in root_graphs(model):
            rewriter = Rewriter(model, analysis, graph)
            for node in nodes_of(graph, "Expand"):
                faults = _ExpandShape(rewriter).rewrite(node)
                if faults is not None:
                    context.statistics["expand shapes materialised"] += 1
                    is_modified, has_faults = True, has_faults or bool(faults)
                if faults:
                    context.report_repair("expand-shape", node, ", ".join(faults))
            rewriter.finish()
        if has_faults:
            context.invalidate()
        return is_modified


class _ExpandShape:
    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter, self._analysis = rewriter, rewriter.analysis
        self._faults: dict[str, None] = {}

    def rewrite(self, node: ir.Node) -> list[str] | None:
        """The faults that were mended, or None if the node is left alone."""
        shape = node.inputs[1] if len(node.inputs) > 1 else None
        if shape is None:
            return None
        asked = self._behind_idiom(shape) or shape
        pieces = self._pieces(asked, 0)
        dtype = self._analysis.fact(shape).dtype
        if dtype not in (None, _INT64):
            self._faults[f"shape: {dtype} -> INT64"] = None
        if asked is not shape and any(map(self._may_be_minus_one, pieces)):
            pieces, asked = [shape], shape  # only the idiom can replace a -1 that comes at run time
        if asked is shape and -1 in pieces:
            self._faults["shape: -1 -> 1, which keeps the dim"] = None
        if asked is shape and not self._faults:
            return None
        self._rewriter.before(node)
        self._rewriter.set_input(node, 1, self._join([1 if p == -1 else p for p in pieces]))
        return list(self._faults)

    def _behind_idiom(self, shape: ir.Value) -> ir.Value | None:
        """`s` of `Where(Equal(s, -ones), ones, s)`, which PyTorch writes for `expand`."""
        where = shape.producer()
        if where is None or not is_standard(where, "Where") or where.inputs[0] is None:
            return None
        test, (_, ones, asked) = where.inputs[0].producer(), where.inputs
        if test is None or not is_standard(test, "Equal") or asked is None:
            return None
        fact = self._analysis.fact
        literal = fact(asked).ints if constant_tensor(asked) is not None else None
        for compared, other in itertools.permutations(test.inputs):
            is_same = compared is asked or (literal is not None and fact(compared).ints == literal)
            if (
                is_same
                and set(fact(other).ints or ()) == {-1}
                and set(fact(ones).ints or ()) == {1}
            ):
                return asked
        return None

    def _pieces(self, value: ir.Value, depth: int) -> list[Piece]:
        """Literals and run-time values, in order."""
        fact, node, tensor = self._analysis.fact(value), value.producer(), constant_tensor(value)
        if fact.rank not in (None, 1):
            self._faults[f"shape: a piece of rank {fact.rank} -> rank 1"] = None
        return self._flattened(value, node, tensor, depth)

    def _flattened(
        self, value: ir.Value, node: ir.Node | None, tensor: ir.TensorProtocol | None, depth: int
    ) -> list[Piece]:
        if tensor is not None and tensor.size <= MAX_TRACKED_ELEMENTS:
            return [int(number) for number in tensor.numpy().ravel()]
        sources = [] if node is None else [source for source in node.inputs if source is not None]
        if node is None or not sources or depth > _MAX_DEPTH:
            return [value]
        if is_standard(node, "Concat") and all(
            (self._analysis.fact(s).rank or 0) < 2 for s in sources
        ):
            types = {self._analysis.fact(source).dtype for source in sources} - {None}
            if len(types) > 1:
                self._faults["shape: pieces of several types -> INT64"] = None
            return [piece for source in sources for piece in self._pieces(source, depth + 1)]
        is_widening = is_standard(node, "Cast") and node.attributes.get_int("to") == _INT64
        if is_widening or is_standard(node, "Identity", "Reshape", "Unsqueeze"):
            source = sources[0]
            inner = self._flattened(source, source.producer(), constant_tensor(source), depth + 1)
            return [value] if inner == [source] else inner
        is_minus_one = self._analysis.fact(value).ints == (-1,)
        return [-1] if is_minus_one else [value]

    def _may_be_minus_one(self, piece: Piece) -> bool:
        if isinstance(piece, int):
            return False
        entries = self._analysis.fact(piece).dims
        return entries is None or not all(
            entry >= 0 if isinstance(entry, int) else self._analysis.minimums.is_size(entry)
            for entry in entries
        )

    def _join(self, pieces: list[Piece]) -> ir.Value:
        vectors = []
        for is_literal, run in itertools.groupby(pieces, lambda piece: isinstance(piece, int)):
            if is_literal:
                vectors.append(self._rewriter.constant([p for p in run if isinstance(p, int)]))
            else:
                vectors += [self._vector(p) for p in run if not isinstance(p, int)]
        if len(vectors) <= 1:
            return vectors[0] if vectors else self._rewriter.constant([])
        return self._rewriter.add("Concat", *vectors, axis=0)

    def _vector(self, value: ir.Value) -> ir.Value:
        rewriter, rank = self._rewriter, self._analysis.fact(value).rank
        value = rewriter.cast(value, _INT64)
        return value if rank == 1 else rewriter.add("Reshape", value, rewriter.constant([-1]))
