"""Gives each definition of a value a name of its own, in a proto that defines some twice."""

from __future__ import annotations

import functools
import itertools
from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.files.limits import malformed
from onnx_mend.ir_utils.files.normalise.faults import LoadFaults, Redefinition
from onnx_mend.ir_utils.files.proto_walks import Body, given_names, subgraphs_of
from onnx_mend.ir_utils.graph.nodes import root_graphs, subgraphs


class _Renamed(NamedTuple):
    name: str
    versions: list[str]
    is_ordered: bool


class Separator:
    """Renames in one proto, and finds the renamed values again once it is an ir.Model."""

    def __init__(self, proto: onnx.ModelProto, faults: LoadFaults) -> None:
        self._proto, self._faults = proto, faults
        self._renamed: list[_Renamed] = []
        self._numbers = itertools.count(1)

    @functools.cached_property
    def _taken(self) -> set[str]:
        bodies: list[Body] = [self._proto.graph, *self._proto.functions]
        return {name for body in bodies for name in _names_in(body)}

    def fresh_name(self, stem: str) -> str:
        """A name that no value of the model has."""
        names = (f"{stem}_{number}" for number in self._numbers)
        self._taken.add(name := next(name for name in names if name not in self._taken))
        return name

    def separate_initializers(self, graph: onnx.GraphProto) -> None:
        """The first initializer of a name keeps it."""
        groups: dict[str, list[onnx.TensorProto]] = {}
        for tensor in graph.initializer:
            groups.setdefault(tensor.name, []).append(tensor)
        for name, tensors in groups.items():
            if name and len(tensors) > 1:
                self._faults.leave_to_passes(f"initializer {name!r} is defined twice")
                for tensor in tensors[1:]:
                    tensor.name = self.fresh_name(name)
                self._renamed.append(_Renamed(name, [it.name for it in tensors], False))

    def separate_outputs(self, body: Body, outer: Iterable[str], is_main: bool) -> None:
        """Reads the nodes as a program: a reader gets the last definition before it.

        `outer` holds the names that the body reads from around it and then defines again. The last
        definition keeps the name, unless it is one of those, an input or an initializer. It also
        serves the readers that stand before every definition.
        """
        known = {*outer, *given_names(body)}
        counts = Counter([*known, *(name for node in body.node for name in node.output if name)])
        versions: dict[str, list[str]] = {}
        for name in sorted(name for name, number in counts.items() if number > 1):
            self._faults.leave_to_passes(f"value {name!r} is defined twice")
            fresh = [self.fresh_name(name) for _ in range(counts[name] - 1)]
            versions[name] = [name, *fresh] if name in known else [*fresh, name]
        pending = {name: iter(names[name in known :]) for name, names in versions.items()}
        current = {name: name for name in versions}
        is_ordered = True
        for node in body.node:
            is_ordered &= all(name in known for name in node.input if name in counts)
            _rename_reads(node, current)
            known.update(node.output)
            for index, name in enumerate(node.output):
                if name in pending:
                    current[name] = node.output[index] = next(pending[name])
        _forget_annotations(body, current)
        _rename_outputs(body, current, is_main)
        self._renamed += [_Renamed(name, names, is_ordered) for name, names in versions.items()]

    def redefinitions(self, model: ir.Model) -> list[Redefinition]:
        """Call it before anything else renames a value."""
        if not self._renamed:
            return []
        scopes: dict[str, ChainMap[str, ir.Value]] = {}
        for graph in root_graphs(model):
            _index_scopes(graph, ChainMap(), scopes)
        found = []
        for it in self._renamed:
            scope = scopes[next(name for name in it.versions if name != it.name)]
            values = tuple(scope[name] for name in it.versions)
            found.append(Redefinition(it.name, values, it.is_ordered))
        return found


def _index_scopes(
    graph: ir.Graph, outer: ChainMap[str, ir.Value], scopes: dict[str, ChainMap[str, ir.Value]]
) -> None:
    outputs = [value for node in graph for value in node.outputs]
    own = {it.name or "": it for it in (*graph.inputs, *graph.initializers.values(), *outputs)}
    scope = outer.new_child(own)
    scopes.update(dict.fromkeys(own, scope))
    for node in graph:
        for body in subgraphs(node):
            _index_scopes(body, scope, scopes)


def _names_in(body: Body) -> Iterator[str]:
    yield from given_names(body)
    for node in body.node:
        yield from node.output
        for graph in subgraphs_of(node):
            yield from _names_in(graph)


def _rename_reads(node: onnx.NodeProto, names: Mapping[str, str]) -> None:
    for index, name in enumerate(node.input):
        if name in names:
            node.input[index] = names[name]
    for graph in subgraphs_of(node):
        hidden = set(given_names(graph))
        visible = {old: new for old, new in names.items() if old not in hidden}
        for inner in graph.node:
            _rename_reads(inner, visible)
            for name in inner.output:
                visible.pop(name, None)
        for output in graph.output:
            output.name = visible.get(output.name, output.name)


def _forget_annotations(body: Body, names: Mapping[str, str]) -> None:
    """An annotation of such a name may describe any of its definitions."""
    for index in reversed(range(len(body.value_info))):
        if body.value_info[index].name in names:
            del body.value_info[index]


def _rename_outputs(body: Body, names: Mapping[str, str], is_main: bool) -> None:
    if isinstance(body, onnx.FunctionProto):
        body.output[:] = [names.get(name, name) for name in body.output]
        return
    for output in body.output:
        name = names.get(output.name, output.name)
        if name != output.name and is_main:
            raise malformed(f"the output {output.name!r} is defined twice, once before any node")
        output.name = name
