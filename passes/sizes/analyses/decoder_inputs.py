"""Tells which axes of a decoder's inputs count its tokens and its keys, from how each is used."""

from __future__ import annotations

import enum
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard, required_inputs
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.sizes.analyses.caches import Append, appends_to

_PRODUCTS = ("Einsum", "MatMul", "MatMulInteger", "QLinearMatMul", "FusedMatMul")
_KEYS_AND_VALUES = (1, 2)


class Length(enum.StrEnum):
    """What an axis counts. The value is the name that it gets."""

    NEW = "seq"
    PAST = "past"
    TOTAL = "total"
    ENCODER = "enc"
    BUFFER = "capacity"


class Part(enum.StrEnum):
    """What an input is to the decoder."""

    TOKENS = "tokens or positions"
    MASK = "mask"
    CACHE = "cache"
    BUFFER = "cache of a fixed length"
    ENCODED = "encoder's states or cache"
    ENCODER_MASK = "encoder's mask"


@dataclass(frozen=True)
class DecoderInput:
    """An input that reaches attention."""

    value: ir.Value
    part: Part
    length: Length
    axes: list[int]
    """The axes that may have that length. It is known only if there is just one."""
    query_axis: int | None = None
    """A mask's axis that is as long as the new tokens."""


@dataclass
class _Reach:
    """The places at which a value first enters attention."""

    as_query: set[ir.Node] = field(default_factory=set)
    as_keys: set[ir.Node] = field(default_factory=set)
    as_mask: set[ir.Node] = field(default_factory=set)


def decoder_inputs(analysis: ShapeAnalysis) -> list[DecoderInput]:
    """The inputs that reach attention. The tokens come first, and without them there are none."""
    found = list(_Reader(analysis).inputs())
    return found if found and found[0].part is Part.TOKENS else []


def last_axis(tokens: ir.Value) -> int:
    """The last axis of tokens, or the last before their features. A batch comes before it."""
    has_features = tokens.dtype is not None and tokens.dtype.is_floating_point()
    return max(len(tokens.shape or ()) - 1 - has_features, 0)


class _Reader:
    def __init__(self, analysis: ShapeAnalysis) -> None:
        self._fact = analysis.fact
        fed = [value for value in required_inputs(analysis.model) if analysis.fact(value).shape]
        self._fed = _computed_from(analysis.model.graph, fed)
        self._appends = {v: it for v in fed if (it := next(appends_to(v, self._fact), None))}
        self._reach = {value: self._reach_of(value) for value in fed}
        others = [value for value in fed if value not in self._appends]
        self._masks = [value for value in others if self._is_mask(value)]
        others = [value for value in others if value not in self._masks]
        queries = (value for value in others if self._reach[value].as_query)
        self._tokens = sorted(queries, key=lambda value: last_axis(value) != 1)
        self._dims = {dim for value in self._tokens for dim in self._shape(value)}
        others = [value for value in others if value not in self._tokens and self._shape(value)[1:]]
        self._memories = [value for value in others if self._reach[value].as_keys]

    def inputs(self) -> Iterator[DecoderInput]:
        if not self._tokens:
            return
        for value in self._tokens:
            axes, shape = self._token_axes(value), self._shape(value)
            # A single number may be one token's position, or the first of any.
            is_number = shape == (1,) and value is not self._tokens[0]
            if axes:
                yield DecoderInput(value, Part.TOKENS, Length.NEW, [] if is_number else axes)
        for value, append in self._appends.items():
            yield DecoderInput(value, Part.CACHE, Length.PAST, self._cache_axes(value, append))
        attended: dict[ir.Node, Length] = {}
        for value in self._memories:
            length = Length.BUFFER if self._is_written(value) else Length.ENCODER
            scores = self._scores_over(value)
            attended |= dict.fromkeys(scores, length)
            part = Part.BUFFER if length is Length.BUFFER else Part.ENCODED
            yield DecoderInput(value, part, length, self._key_axes(value))
        for value in self._masks:
            yield self._mask(value, attended)

    def _shape(self, value: ir.Value | None) -> tuple[Dim, ...]:
        return self._fact(value).shape or ()

    def _is_mask(self, value: ir.Value) -> bool:
        """Positions may be counted from a mask, and a mask may be made from tokens."""
        reach, shape = self._reach[value], self._shape(value)
        is_total = any(shape[-1] == self._total(append) for append in self._appends.values())
        return bool(reach.as_mask) and len(shape) > 1 and (is_total or not reach.as_query)

    def _total(self, append: Append) -> Dim:
        return self._shape(append.old)[append.axis] + append.count

    def _is_written(self, keys: ir.Value) -> bool:
        """Whether the new tokens go into the same keys."""
        return any(self._reach[keys].as_keys & self._reach[it].as_keys for it in self._tokens)

    def _count(self) -> Dim:
        """The number of new tokens."""
        first = self._shape(self._tokens[0])[last_axis(self._tokens[0])]
        return next((it.count for it in self._appends.values() if it.count in self._dims), first)

    def _token_axes(self, value: ir.Value) -> list[int]:
        shape, count = self._shape(value), self._count()
        axes, usual = [axis for axis, dim in enumerate(shape) if dim == count], last_axis(value)
        return [usual] if usual in axes else [axis for axis in axes if axis or count != 1]

    def _cache_axes(self, value: ir.Value, append: Append) -> list[int]:
        shape, old = self._shape(value), self._shape(append.old)
        axes = [axis for axis, dim in enumerate(shape) if dim == old[append.axis]]
        usual = len(shape) + append.axis
        return [usual] if shape[append.axis :] == old[append.axis :] else axes

    def _scores_over(self, keys: ir.Value) -> set[ir.Node]:
        """The nodes that normalise the scores of these keys."""
        products = self._reach[keys].as_keys
        fused = {node for node in products if node.op_type not in _PRODUCTS}
        return fused.union(*(self._reach_of(it.outputs[0]).as_mask for it in products - fused))

    def _key_axes(self, value: ir.Value) -> list[int]:
        """Keys have as many steps as their scores have columns, and values as their weights."""
        shape, counts = self._shape(value), set[Dim]()
        for node in self._reach[value].as_keys:
            if node.op_type not in _PRODUCTS:
                return [len(shape) - 2]
            is_scores = bool(self._reach_of(node.outputs[0]).as_mask)
            counts.update(self._shape(node.outputs[0] if is_scores else node.inputs[0])[-1:])
        axes = [axis for axis, dim in enumerate(shape) if dim in counts and axis]
        return [len(shape) - 2] if len(shape) - 2 in axes else axes

    def _mask(self, value: ir.Value, attended: Mapping[ir.Node, Length]) -> DecoderInput:
        shape, masked = self._shape(value), self._reach[value].as_mask
        own = Length.TOTAL if self._appends else Length.NEW
        length = next((attended[node] for node in attended if node in masked), own)
        totals = [self._total(it) for it in self._appends.values() if length is Length.TOTAL]
        fits = not totals or shape[-1] in totals or not isinstance(shape[-1], int)
        rows = len(shape) - 2 if len(shape) > 2 and shape[-2] == self._count() else None
        part = Part.ENCODER_MASK if length is Length.ENCODER else Part.MASK
        return DecoderInput(value, part, length, [len(shape) - 1] * fits, rows)

    def _reach_of(self, start: ir.Value) -> _Reach:
        reach, pending, seen = _Reach(), [start], {start}
        while pending:
            for node, index in pending.pop().uses():
                if node.op_type.endswith("Softmax"):
                    reach.as_mask.add(node)
                elif node.op_type.endswith("Attention") or self._is_product(node):
                    is_keys = index in _KEYS_AND_VALUES or node.op_type in _PRODUCTS
                    side = reach.as_keys if is_keys else reach.as_mask
                    (side if index else reach.as_query).add(node)
                elif not is_standard(node, "Shape", "Size"):
                    pending += [value for value in node.outputs if value not in seen]
                    seen.update(node.outputs)
        return reach

    def _is_product(self, node: ir.Node) -> bool:
        """Whether it multiplies two tensors of which neither is a weight."""
        if node.op_type not in _PRODUCTS:
            return False
        factors = node.inputs[:4:3] if node.op_type == "QLinearMatMul" else node.inputs[:2]
        return all(value in self._fed for value in factors)


def _computed_from(graph: ir.Graph, inputs: list[ir.Value]) -> set[ir.Value | None]:
    """The values that hold the inputs' content, and not just their shapes."""
    found: set[ir.Value | None] = {*inputs}
    for node in graph:
        if not is_standard(node, "Shape", "Size") and not found.isdisjoint(node.inputs):
            found.update(node.outputs)
    return found
