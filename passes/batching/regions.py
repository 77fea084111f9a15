"""Groups the nodes that have no batched form into the regions that Loops run."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import all_nodes, subgraphs

Region = list[ir.Node]


def reads(node: ir.Node) -> list[ir.Value]:
    """The node's inputs, and the values from outside that its bodies read."""
    found = [value for value in node.inputs if value is not None]
    if subgraphs(node):
        users = with_inner_nodes(node)
        own = {body for user in users for body in subgraphs(user)}
        read = [value for user in users for value in user.inputs]
        found += [value for value in read if value is not None and value.graph not in own]
    return list(dict.fromkeys(found))


def with_inner_nodes(node: ir.Node) -> list[ir.Node]:
    """The node, and all in its bodies."""
    return [node, *(inner for body in subgraphs(node) for inner in all_nodes(body))]


def find_regions(
    nodes: Sequence[ir.Node], looped: Collection[ir.Node], ties: Iterable[tuple[ir.Node, ir.Node]]
) -> list[Region]:
    """The smallest regions that hold the looped nodes, with both nodes of a tie in one.

    A region also takes in each node that both follows and precedes it.
    """
    position = {node: index for index, node in enumerate(nodes)}
    before = {node: _producers(node, position) for node in nodes}
    after: dict[ir.Node, list[ir.Node]] = {node: [] for node in nodes}
    for node, producers in before.items():
        for producer in producers:
            after[producer].append(node)
    groups = _Groups(looped)
    for tie in ties:
        groups.join(tie)
    for node in looped:
        group = groups.of(node)
        if not groups.is_closed(group):
            groups.close(groups.reached(group, after) & groups.reached(group, before))
    found = {id(group): group for group in map(groups.of, looped)}
    return [sorted(group, key=position.__getitem__) for group in found.values()]


def _producers(node: ir.Node, among: Collection[ir.Node]) -> list[ir.Node]:
    producers = (value.producer() for value in reads(node))
    return [producer for producer in producers if producer is not None and producer in among]


class _Groups:
    """Disjoint sets of nodes."""

    def __init__(self, nodes: Iterable[ir.Node]) -> None:
        self._group = {node: {node} for node in nodes}
        self._closed: set[ir.Node] = set()

    def of(self, node: ir.Node) -> set[ir.Node]:
        return self._group.get(node) or {node}

    def join(self, nodes: Iterable[ir.Node]) -> None:
        largest, *others = sorted(map(self.of, nodes), key=len, reverse=True)
        self._group[next(iter(largest))] = largest
        for other in others:
            if other is not largest:
                largest |= other
                self._group.update(dict.fromkeys(other, largest))

    def close(self, nodes: set[ir.Node]) -> None:
        self.join(nodes)
        self._closed |= nodes

    def is_closed(self, group: set[ir.Node]) -> bool:
        return next(iter(group)) in self._closed

    def reached(self, start: set[ir.Node], edges: Mapping[ir.Node, list[ir.Node]]) -> set[ir.Node]:
        """To reach one node of a group is to reach all, since they run as one."""
        seen, pending = set(start), list(start)
        while pending:
            for neighbour in edges[pending.pop()]:
                if neighbour not in seen:
                    seen |= (group := self.of(neighbour))
                    pending += group
        return seen
