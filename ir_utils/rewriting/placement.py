"""Places shared nodes as early as their inputs allow, so that every later reader can use them."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import all_nodes

Position = tuple[int, ...]


class EarliestPlacement:
    """Inserts each node right after the last of its inputs, in that input's graph or subgraph."""

    def __init__(self, graph: ir.Graph) -> None:
        self._graph = graph
        # A placed node extends its anchor's position, so that no other node is renumbered.
        self._positions: dict[ir.Node | ir.Graph, Position] = {graph: ()}
        self._placed = 0

    def insert(self, node: ir.Node) -> None:
        """Inserts a node that is in no graph yet."""
        anchors = {self._anchor_of(value) for value in node.inputs if value is not None}
        if len(anchors) > 1:
            anchors.discard(self._graph)
        if len(anchors) > 1 and not anchors <= self._positions.keys():
            self._number()
        anchor = max(anchors, key=lambda item: self._positions.get(item, ()), default=self._graph)
        if isinstance(anchor, ir.Node):
            anchor.append(node)
        elif len(anchor):
            anchor[0].prepend(node)
        else:
            anchor.append(node)
        self._placed += 1
        if anchor in self._positions:
            self._positions[node] = (*self._positions[anchor], -self._placed)

    def _anchor_of(self, value: ir.Value) -> ir.Node | ir.Graph:
        producer, graph = value.producer(), value.graph
        if producer is not None:
            return producer
        return self._graph if graph is None else graph

    def _number(self) -> None:
        self._positions = {self._graph: ()}
        for index, node in enumerate(all_nodes(self._graph)):
            if node.graph is not None:
                self._positions.setdefault(node.graph, (2 * index,))
            self._positions[node] = (2 * index + 1,)
