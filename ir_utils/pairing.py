"""Pairs the nodes and values of two exports of one model, whose names need not match.

Inputs and outputs pair by name, and weights by content. From those, pairs spread along the
edges in both directions, so a stretch that only one export has leaves the rest paired.
"""

from __future__ import annotations

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.graph.nodes import constant_tensor, is_standard
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import array_of

MIN_WEIGHT_ELEMENTS = 8
"""A smaller constant is a literal, which unrelated nodes share by chance."""


@dataclass(frozen=True, eq=False)
class Counterpart:
    """A value of the other export."""

    value: ir.Value
    shape: tuple[int | None, ...] | None
    """None for a dim that only a run can tell, or for an unknown rank."""
    content: ir.TensorProtocol | None
    """Set for a constant, and for a small tensor that follows from shapes alone."""


class Pairing:
    """What the main graph of `other` has in the place of each node and value of `model`.

    `input_shapes` gives the sizes of `other`'s dynamic inputs, if it has any.
    """

    def __init__(
        self,
        model: ir.Model,
        other: ir.Model,
        input_shapes: Mapping[str, tuple[int, ...]] | None = None,
    ) -> None:
        matcher = _Matcher(model.graph, other.graph)
        self.nodes: Mapping[ir.Node, ir.Node] = matcher.nodes
        self.values: Mapping[ir.Value, ir.Value] = matcher.values
        """Inputs and computed values. Constants pair at each use: see `operand`."""
        self._analysis = ShapeAnalysis(other).run()
        self._sizes = {
            name: shape[axis]
            for name, (value, axis) in self._analysis.input_symbols.items()
            if (shape := (input_shapes or {}).get(value.name or ""))
        }

    def operand(self, node: ir.Node, index: int) -> Counterpart | None:
        """What the paired node reads at this place."""
        twin = self.nodes.get(node)
        value = twin.inputs[index] if twin is not None and index < len(twin.inputs) else None
        return None if value is None else self._counterpart(value)

    def counterpart(self, value: ir.Value) -> Counterpart | None:
        """The paired value. A constant has one only if all its paired uses agree."""
        if value in self.values:
            return self._counterpart(self.values[value])
        found = [it for node, index in value.uses() if (it := self.operand(node, index))]
        contents = {digest(it.content) if it.content is not None else it.value for it in found}
        return found[0] if len(contents) == 1 else None

    def _counterpart(self, value: ir.Value) -> Counterpart:
        fact, content = self._analysis.fact(value), constant_tensor(value)
        if content is None and fact.dtype and (fact.ints or fact.floats):
            content = ir.Tensor(array_of(fact).astype(fact.dtype.numpy()))
        shape = None if fact.shape is None else tuple(map(self._size, fact.shape))
        return Counterpart(value, shape, content)

    def _size(self, dim: dims.Dim) -> int | None:
        try:
            return dims.evaluate(dim, self._sizes)
        except (KeyError, ZeroDivisionError):
            return None


class _Matcher:
    def __init__(self, ours: ir.Graph, theirs: ir.Graph) -> None:
        self.nodes: dict[ir.Node, ir.Node] = {}
        self.values: dict[ir.Value, ir.Value] = {}
        self._taken: set[ir.Node] = set()
        self._digests: dict[ir.Value, Hashable] = {}
        self._order = {node: index for graph in (ours, theirs) for index, node in enumerate(graph)}
        for own, other in ((ours.inputs, theirs.inputs), (ours.outputs, theirs.outputs)):
            named = {value.name: value for value in other}
            self.values |= {it: named[it.name] for it in own if it.name in named}
        self._pair_by_weights(ours, theirs)
        count = -1
        while count < len(self.nodes):
            count = len(self.nodes)
            for node in ours:
                self._pair_forwards(node)
            for node in reversed(ours):
                self._pair_backwards(node)

    def _pair_by_weights(self, ours: ir.Graph, theirs: ir.Graph) -> None:
        own, other = self._weight_users(ours), self._weight_users(theirs)
        for key, nodes in own.items():
            if len(nodes) == len(other.get(key, ())) == 1:
                self._join(nodes[0], other[key][0])

    def _weight_users(self, graph: ir.Graph) -> dict[Hashable, list[ir.Node]]:
        users: dict[Hashable, list[ir.Node]] = defaultdict(list)
        for node in graph:
            for index, value in enumerate(node.inputs):
                if is_weight(constant_tensor(value)):
                    users[node.op_identifier(), index, self._content(value)].append(node)
        return users

    def _pair_forwards(self, node: ir.Node) -> None:
        """Pairs a node with the one of its kind that reads the paired values."""
        read = {index: it for index, it in enumerate(node.inputs) if it in self.values}
        if node in self.nodes or not read:
            return
        twins = {index: self.values[it] for index, it in read.items() if it is not None}
        rivals = [it for it in self._readers(node, read) if it not in self.nodes]
        candidates = [it for it in self._readers(node, twins) if it not in self._taken]
        if len(candidates) > 1 or len(rivals) > 1:
            own, other = ([self._settings(it) for it in nodes] for nodes in (rivals, candidates))
            # Where literals differ, one of ours may equal another node's by chance: order decides.
            if len(own) != len(other) or Counter(own) == Counter(other):
                wanted = self._settings(node)
                rivals = [it for it, settings in zip(rivals, own) if settings == wanted]
                candidates = [it for it, settings in zip(candidates, other) if settings == wanted]
        if len(candidates) == len(rivals):  # exporters keep the source's order
            self._join(node, candidates[rivals.index(node)])

    def _readers(self, like: ir.Node, read: Mapping[int, ir.Value | None]) -> list[ir.Node]:
        """The nodes of a kind that read these values at these places, in the graph's order."""
        rarest = min(filter(None, read.values()), key=lambda value: len(value.uses()))
        found = {
            node
            for node, _ in rarest.uses()
            if node in self._order
            and node.op_identifier() == like.op_identifier()
            and all(node.inputs[index : index + 1] == (it,) for index, it in read.items())
        }
        return sorted(found, key=self._order.__getitem__)

    def _pair_backwards(self, node: ir.Node) -> None:
        """Pairs the producers of paired values, and what paired nodes read."""
        for value in node.outputs:
            twin = self.values[value].producer() if value in self.values else None
            if twin is not None and twin.op_identifier() == node.op_identifier():
                self._join(node, twin)
        if (twin := self.nodes.get(node)) is not None and len(twin.inputs) == len(node.inputs):
            for own, other in zip(node.inputs, twin.inputs):
                if own is not None and other is not None and constant_tensor(own) is None:
                    self.values.setdefault(own, other)

    def _join(self, node: ir.Node, twin: ir.Node) -> None:
        if node in self.nodes or twin in self._taken or is_standard(node, "Constant"):
            return
        self.nodes[node] = twin
        self._taken.add(twin)
        if len(node.outputs) == len(twin.outputs):
            for own, other in zip(node.outputs, twin.outputs):
                self.values.setdefault(own, other)

    def _settings(self, node: ir.Node) -> Hashable:
        """A node's attributes and constant operands."""
        plain = (it for it in node.attributes.values() if isinstance(it.value, int | float | str))
        lists = (it for it in node.attributes.values() if it.type == ir.AttributeType.INTS)
        attributes = frozenset((it.name, str(it.value)) for it in (*plain, *lists))
        return attributes, tuple(map(self._content, node.inputs))

    def _content(self, value: ir.Value | None) -> Hashable:
        if value is None:
            return None
        if value not in self._digests:
            tensor = constant_tensor(value)
            self._digests[value] = None if tensor is None else digest(tensor)
        return self._digests[value]


def is_weight(tensor: ir.TensorProtocol | None) -> bool:
    """Whether a constant could have been learned: it is neither small nor a list of indices."""
    if tensor is None or math.prod(tensor.shape.numpy()) < MIN_WEIGHT_ELEMENTS:
        return False
    return tensor.dtype.is_floating_point() or (
        tensor.dtype.is_integer() and tensor.dtype.itemsize <= 1
    )


def digest(tensor: ir.TensorProtocol) -> Hashable:
    """The same for two tensors with the same content."""
    if tensor.dtype == ir.DataType.STRING:
        return tuple(tensor.numpy().flat)
    return tensor.dtype, tensor.shape.numpy(), hashlib.sha256(tensor.tobytes()).digest()
