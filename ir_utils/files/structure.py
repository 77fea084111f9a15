"""One walk over a ModelProto that refuses a malformed graph and readies the rest for onnx-ir."""

from __future__ import annotations

import graphlib
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import onnx

from onnx_mend.ir_utils.errors import ModelError
from onnx_mend.ir_utils.files import carried, header, limits
from onnx_mend.ir_utils.files.attributes import describe, prepare_attributes, refuse_references
from onnx_mend.ir_utils.files.header import OperatorId
from onnx_mend.ir_utils.files.limits import malformed
from onnx_mend.ir_utils.files.signatures import check_signatures
from onnx_mend.ir_utils.files.tensor_protos import TensorPreparer

# The position of the node that produces each value of one graph.
Scope = dict[str, int]
_GIVEN = -1
_FIRST_IR_WITH_DEVICES = 11


class Normaliser:
    """Edits the proto in place, and notes what is easier to mend once it is an ir.Model."""

    def __init__(self, proto: onnx.ModelProto, tensors: TensorPreparer) -> None:
        self._proto, self._tensors = proto, tensors
        self._operators: set[OperatorId] = set()
        self._nodes: list[onnx.NodeProto] = []
        self._node_names: set[str] = set()
        self._callees = {
            (header.standard_domain(f.domain), f.name, f.overload): f for f in proto.functions
        }
        self._nodes_to_name: list[onnx.NodeProto] = []
        self._in_function = False
        self._uses_devices = bool(proto.configuration)
        self.found_unsorted_nodes = False
        self.found_shadowed_names = False

    def run(self) -> None:
        proto = self._proto
        carried.disguise_repeated_keys(proto.metadata_props)
        self._graph(proto.graph, ())
        # onnxruntime runs these without an import, and they have only one version.
        implied = dict.fromkeys(["com.microsoft", *(f.domain for f in proto.functions)], 1)
        implied.pop("", None)
        implied |= self._check_operators(proto, implied)
        operators: dict[OperatorId, set[OperatorId]] = {}
        self._in_function = True
        for function in proto.functions:
            function.domain = header.standard_domain(function.domain)
            identifier = function.domain, function.name, function.overload
            if identifier in operators:
                raise malformed(f"function {function.name!r} is defined twice")
            operators[identifier] = self._operators = set()
            self._function(function)
            self._check_operators(function, implied)
        header.check_calls(operators)
        if self._uses_devices and proto.ir_version < _FIRST_IR_WITH_DEVICES:
            raise malformed(f"device configurations need IR version {_FIRST_IR_WITH_DEVICES}")
        proto.ir_version = max(proto.ir_version, 4)
        self._name_nodes()

    def _check_operators(
        self, owner: onnx.ModelProto | onnx.FunctionProto, implied: dict[str, int]
    ) -> dict[str, int]:
        """Settle the owner's opsets, and hold the nodes just walked against them."""
        domains = {domain for domain, _, _ in self._operators}
        versions = header.normalise_opsets(owner, domains, implied)
        check_signatures(self._nodes, versions, self._callees)
        self._nodes = []
        return versions

    def _function(self, function: onnx.FunctionProto) -> None:
        carried.disguise_repeated_keys(function.metadata_props)
        for default in prepare_attributes(function.attribute_proto, function, self._tensors):
            self._graph(default, ({},))
        _prepare_annotations(function.value_info)
        scope = _declare(function.input, "input")
        self._body(function.node, function.output, scope, ())

    def _graph(self, graph: onnx.GraphProto, outer: tuple[Scope, ...]) -> set[str]:
        """Return the names that the graph takes from the scopes around it."""
        if len(outer) > limits.MAX_SUBGRAPH_DEPTH:
            raise limits.nested_too_deep()
        carried.disguise_repeated_keys(graph.metadata_props)
        carried.merge_quantization_annotations(graph)
        _prepare_annotations(itertools.chain(graph.input, graph.output, graph.value_info))
        for tensor in graph.initializer:
            self._tensors.prepare(tensor, tensor.name)
        self._densify_initializers(graph)
        constants = _declare((tensor.name for tensor in graph.initializer), "initializer")
        if self._proto.ir_version < 4:
            _drop_constant_inputs(graph, constants)
        scope = constants | _declare((value.name for value in graph.input), "input")
        return self._body(graph.node, [value.name for value in graph.output], scope, outer)

    def _densify_initializers(self, graph: onnx.GraphProto) -> None:
        if not graph.sparse_initializer:
            return
        declared = itertools.chain(graph.input, graph.output, graph.value_info)
        sparse_values = {item.name for item in declared if item.type.HasField("sparse_tensor_type")}
        for sparse in graph.sparse_initializer:
            name = sparse.values.name
            if name in sparse_values:
                raise ModelError(
                    f"sparse initializer {name!r} is declared with a sparse type, which onnx-mend "
                    "cannot keep. Declare it as a dense tensor."
                )
            graph.initializer.append(self._tensors.densify(sparse, name))
        del graph.sparse_initializer[:]

    def _body(
        self,
        nodes: Sequence[onnx.NodeProto],
        outputs: Iterable[str],
        scope: Scope,
        outer: tuple[Scope, ...],
    ) -> set[str]:
        nodes = list(nodes)
        _declare_outputs(nodes, scope)
        if any(name in around for around in outer for name in scope):
            self.found_shadowed_names = True
        reads = [self._node(node, (*outer, scope)) for node in nodes]
        captured, in_order = set(), True
        for position, names in enumerate(reads):
            for name in names:
                if name in scope:
                    in_order &= scope[name] < position
                elif any(name in around for around in outer):
                    captured.add(name)
                elif name:
                    raise malformed(
                        f"{describe(nodes[position])} reads the undefined input {name!r}"
                    )
        for name in outputs:
            if name not in scope:
                raise malformed(f"no node in its own graph produces the output {name!r}")
        if not in_order:
            _refuse_cycle(nodes, reads, scope)
            self.found_unsorted_nodes = True
        return captured

    def _node(self, node: onnx.NodeProto, scopes: tuple[Scope, ...]) -> list[str]:
        """Return the names that the node and its subgraphs read."""
        if not node.op_type:
            raise malformed(f"{describe(node)} has no operator type")
        if node.domain == "ai.onnx":
            node.domain = ""
        self._operators.add((node.domain, node.op_type, node.overload))
        self._nodes.append(node)
        if node.name and node.name not in self._node_names:
            self._node_names.add(node.name)
        else:
            self._nodes_to_name.append(node)
        self._uses_devices |= bool(node.device_configurations)
        carried.disguise_repeated_keys(node.metadata_props)
        reads: list[str] = node.input[:]
        if node.attribute:
            if not self._in_function:
                refuse_references(node)
            for graph in prepare_attributes(node.attribute, node, self._tensors):
                reads += sorted(self._graph(graph, scopes))
        return reads

    def _name_nodes(self) -> None:
        numbers = itertools.count()
        for node in self._nodes_to_name:
            while (name := f"{node.name or node.op_type}_{next(numbers)}") in self._node_names:
                pass
            node.name = name  # No two of these are equal: each ends in its own number.


def _prepare_annotations(values: Iterable[onnx.ValueInfoProto]) -> None:
    for value in values:
        carried.disguise_type(value.type)
        carried.disguise_repeated_keys(value.metadata_props)


def _declare(names: Iterable[str], kind: str) -> Scope:
    scope: Scope = {}
    for name in names:
        if not name:
            raise malformed(f"an {kind} has no name")
        if name in scope:
            raise malformed(f"{kind} {name!r} is defined twice")
        scope[name] = _GIVEN
    return scope


def _declare_outputs(nodes: Sequence[onnx.NodeProto], scope: Scope) -> None:
    for position, node in enumerate(nodes):
        for name in node.output[:]:
            if name in scope:
                raise malformed(f"value {name!r} is defined twice, once by {describe(node)}")
            if name:
                scope[name] = position


def _drop_constant_inputs(graph: onnx.GraphProto, constants: Scope) -> None:
    """IR 3 lists every initializer as an input, although none can be fed."""
    inputs = list(graph.input)
    graph.value_info.extend(value for value in inputs if value.name in constants)
    del graph.input[:]
    graph.input.extend(value for value in inputs if value.name not in constants)


def _refuse_cycle(nodes: Sequence[Any], reads: list[list[str]], scope: Scope) -> None:
    producers = {
        position: [scope[name] for name in names if name in scope]
        for position, names in enumerate(reads)
    }
    try:
        graphlib.TopologicalSorter(producers).prepare()
    except graphlib.CycleError as error:
        names = [nodes[position].name or nodes[position].op_type for position in error.args[1]]
        raise malformed(f"the graph has a cycle: {header.chain(names)}") from None
