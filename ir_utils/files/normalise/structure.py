"""One walk over a ModelProto that refuses a malformed graph and readies the rest for onnx-ir."""

from __future__ import annotations

import graphlib
import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import onnx

from onnx_mend.ir_utils.errors import ModelError
from onnx_mend.ir_utils.files import carried, limits
from onnx_mend.ir_utils.files.limits import malformed
from onnx_mend.ir_utils.files.normalise import header
from onnx_mend.ir_utils.files.normalise.attributes import (
    describe,
    prepare_attributes,
    refuse_references,
)
from onnx_mend.ir_utils.files.normalise.faults import LoadFaults, Mended
from onnx_mend.ir_utils.files.normalise.header import OperatorId
from onnx_mend.ir_utils.files.normalise.redefinitions import Separator
from onnx_mend.ir_utils.files.normalise.signatures import check_signatures
from onnx_mend.ir_utils.files.normalise.slips import (
    drop_repeated_functions,
    drop_repeats,
    mend_attributes,
    mend_declarations,
)
from onnx_mend.ir_utils.files.normalise.stray_casts import return_stray_casts
from onnx_mend.ir_utils.files.normalise.tensor_protos import TensorPreparer
from onnx_mend.ir_utils.files.proto_walks import Body
from onnx_mend.ir_utils.graph.nodes import CONTROL_FLOW

# The position of the node that produces each value of one graph.
Scope = dict[str, int]
_GIVEN = -1
_FIRST_IR_WITH_DEVICES = 11


class Normaliser:
    """Edits the proto in place, and notes what is easier to mend once it is an ir.Model."""

    def __init__(self, proto: onnx.ModelProto, tensors: TensorPreparer, faults: LoadFaults) -> None:
        self._proto, self._tensors, self._faults = proto, tensors, faults
        self.separator = Separator(proto, faults)
        self._positions: list[int] = []
        """In each enclosing graph, the position of the node that is being walked."""
        self._sharing_a_name: list[tuple[str, onnx.NodeProto]] = []
        self._out_of_order: list[tuple[onnx.NodeProto, onnx.NodeProto]] = []
        self._operators: set[OperatorId] = set()
        self._nodes: list[tuple[Hashable | None, onnx.NodeProto]] = []
        """Those of one graph or function with its bodies, each with its `_likeness`."""
        self._sound: set[Hashable] = set()
        """The likenesses of nodes whose attributes needed nothing done to them."""
        self._node_names: set[str] = set()
        self._callees = {
            (header.standard_domain(f.domain), f.name, f.overload): f for f in proto.functions
        }
        self._nodes_to_name: list[onnx.NodeProto] = []
        self._in_function = self._spells_out_domain = False
        self._uses_devices = bool(proto.configuration)
        self.found_shadowed_names = False

    @property
    def found_unsorted_nodes(self) -> bool:
        return bool(self._out_of_order)

    def run(self) -> None:
        proto = self._proto
        carried.disguise_repeated_keys(proto.metadata_props)
        if self._faults.is_lenient:
            self._faults.mended += drop_repeated_functions(proto)
        return_stray_casts(proto.graph, self._faults)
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
        self._faults.mended += self._faults_of_nodes()

    def _check_operators(
        self, owner: onnx.ModelProto | onnx.FunctionProto, implied: dict[str, int]
    ) -> dict[str, int]:
        """Settle the owner's opsets, and hold the nodes just walked against them."""
        domains = {domain for domain, _, _ in self._operators}
        versions = header.normalise_opsets(owner, domains, implied, self._faults)
        check_signatures(self._nodes, versions, self._callees, self._faults)
        self._nodes, self._sound = [], set()
        return versions

    def _function(self, function: onnx.FunctionProto) -> None:
        carried.disguise_repeated_keys(function.metadata_props)
        for default in prepare_attributes(function.attribute_proto, function, self._tensors):
            self._graph(default, ({},))
        _prepare_annotations(function.value_info)
        scope = _declare(function.input, "input")
        self._body(function, scope, ())

    def _graph(self, graph: onnx.GraphProto, outer: tuple[Scope, ...]) -> set[str]:
        """Return the names that the graph takes from the scopes around it."""
        if len(outer) > limits.MAX_SUBGRAPH_DEPTH:
            raise limits.nested_too_deep()
        carried.disguise_repeated_keys(graph.metadata_props)
        carried.merge_quantization_annotations(graph)
        if not graph.name:
            graph.name = "body" if outer else "main"
            message = f"a graph has no name -> {graph.name!r}"
            self._faults.mended.append(Mended("unnamed-graph", None, message))
        if self._faults.is_lenient:
            self._faults.mended += mend_declarations(graph, is_main=not outer)
        _prepare_annotations(itertools.chain(graph.input, graph.output, graph.value_info))
        for tensor in graph.initializer:
            self._tensors.prepare(tensor, tensor.name)
        self._densify_initializers(graph)
        self.separator.separate_initializers(graph)
        if not outer:  # The inputs of a body go by position.
            self._drop_repeated_inputs(graph)
        constants = _declare((tensor.name for tensor in graph.initializer), "initializer")
        if self._proto.ir_version < 4:
            self._note_unlisted(graph, constants)
            _drop_constant_inputs(graph, constants)
        scope = constants | _declare((value.name for value in graph.input), "input")
        return self._body(graph, scope, outer)

    def _note_unlisted(self, graph: onnx.GraphProto, constants: Scope) -> None:
        if unlisted := constants.keys() - {value.name for value in graph.input}:
            message = f"initializer {min(unlisted)!r} is no input, as IR version 3 requires -> 4"
            self._faults.mended.append(Mended("ir-version-too-old", None, message))

    def _drop_repeated_inputs(self, graph: onnx.GraphProto) -> None:
        for value in drop_repeats(graph.input, lambda it: it.name):
            self._faults.leave_to_passes(f"input {value.name!r} is defined twice")
            message = f"input {value.name!r} is listed twice -> once"
            self._faults.mended.append(Mended("value-redefined", None, message))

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

    def _body(self, body: Body, scope: Scope, outer: tuple[Scope, ...]) -> set[str]:
        if outer and isinstance(body, onnx.GraphProto):
            self._copy_outer_outputs(body, scope, outer)
        nodes = list(body.node)
        self._declare_outputs(body, nodes, scope, outer)
        reads, scopes, named = [], (*outer, scope), set[str]()
        self._positions.append(0)
        for position, node in enumerate(nodes):
            self._positions[-1] = position
            self._note_name(node, named)
            reads.append(self._node(node, scopes))
        self._positions.pop()
        for output in body.output:
            if (name := output if isinstance(output, str) else output.name) not in scope:
                raise malformed(f"no node in its own graph produces the output {name!r}")
        return self._check_reads(nodes, reads, scope, outer)

    def _check_reads(
        self,
        nodes: Sequence[onnx.NodeProto],
        reads: list[list[str]],
        scope: Scope,
        outer: tuple[Scope, ...],
    ) -> set[str]:
        captured, too_early = set(), []
        for position, names in enumerate(reads):
            for name in names:
                if name in scope:
                    if scope[name] >= position:
                        too_early.append((nodes[position], nodes[scope[name]]))
                elif any(name in around for around in outer):
                    captured.add(name)
                elif name:
                    raise malformed(
                        f"{describe(nodes[position])} reads the undefined input {name!r}"
                    )
        if too_early:
            _refuse_cycle(nodes, reads, scope)
            self._out_of_order.append(too_early[0])
        return captured

    def _copy_outer_outputs(
        self, body: onnx.GraphProto, scope: Scope, outer: tuple[Scope, ...]
    ) -> None:
        """A body may not return a value of an enclosing graph as it is."""
        own = {*scope, *(name for node in body.node for name in node.output)}
        for output in body.output:
            if (name := output.name) not in own and any(name in around for around in outer):
                cause = f"no node in its own graph produces the output {name!r}"
                self._faults.leave_to_passes(cause)
                output.name = self.separator.fresh_name(name)
                body.node.add(op_type="Identity", input=[name], output=[output.name])
                self._faults.mended.append(Mended("outer-output", None, f"{cause} -> Identity"))

    def _declare_outputs(
        self, body: Body, nodes: Sequence[onnx.NodeProto], scope: Scope, outer: tuple[Scope, ...]
    ) -> None:
        defined = [(name, at) for at, node in enumerate(nodes) for name in node.output[:] if name]
        shadowing = {name for name, _ in defined if self._is_visible(name, outer)} if outer else ()
        updated = _read_before_defined(nodes, set(shadowing) - scope.keys()) if shadowing else set()
        produced = dict(defined)
        if updated or len(produced) < len(defined) or not scope.keys().isdisjoint(produced):
            is_main = not outer and not self._in_function
            self.separator.separate_outputs(body, updated, is_main)
            produced = {name: at for at, node in enumerate(nodes) for name in node.output if name}
        scope |= produced
        for name in sorted(set(shadowing) - updated):
            message = f"a body defines {name!r}, which a graph around it has already -> renamed"
            self._faults.mended.append(Mended("value-redefined", None, message))
        if any(name in around for around in outer for name in scope):
            self.found_shadowed_names = True

    def _is_visible(self, name: str, outer: tuple[Scope, ...]) -> bool:
        return any(around.get(name, at) < at for around, at in zip(outer, self._positions))

    def _note_name(self, node: onnx.NodeProto, in_graph: set[str]) -> None:
        """Nodes of different graphs may share a name, although we rename them too."""
        if (name := node.name) and name not in self._node_names:
            self._node_names.add(name)
        else:
            self._nodes_to_name.append(node)
            if name and name in in_graph:
                self._sharing_a_name.append((name, node))
        in_graph.add(name)

    def _faults_of_nodes(self) -> Iterator[Mended]:
        for name, node in self._sharing_a_name:
            yield Mended("shared-node-name", node.name, f"another node is named {name!r} too")
        for reader, producer in self._out_of_order:
            message = f"it stands after {reader.name!r}, which reads its output -> nodes sorted"
            yield Mended("unsorted-nodes", producer.name, message)
        if self._spells_out_domain:
            message = "nodes spell the default domain 'ai.onnx' -> ''"
            yield Mended("opset-import", None, message)

    def _node(self, node: onnx.NodeProto, scopes: tuple[Scope, ...]) -> list[str]:
        """Return the names that the node and its subgraphs read."""
        self._uses_devices |= bool(node.device_configurations)
        carried.disguise_repeated_keys(node.metadata_props)
        reads: list[str] = node.input[:]
        likeness = _likeness(node, reads)
        self._nodes.append((likeness, node))
        if likeness not in self._sound:
            bodies = self._prepare_operator(node)
            if likeness is not None and not bodies and likeness == _likeness(node, reads):
                self._sound.add(likeness)
            for body in bodies:
                reads += sorted(self._graph(body, scopes))
        return reads

    def _prepare_operator(self, node: onnx.NodeProto) -> list[onnx.GraphProto]:
        """Return the node's subgraphs."""
        if not node.op_type:
            raise malformed(f"{describe(node)} has no operator type")
        if node.domain == "ai.onnx":
            node.domain, self._spells_out_domain = "", True
        self._operators.add((node.domain, node.op_type, node.overload))
        if not self._in_function:
            refuse_references(node)
        if self._faults.is_lenient:
            self._faults.mended += mend_attributes(node)
        return prepare_attributes(node.attribute, node, self._tensors)

    def _name_nodes(self) -> None:
        numbers = itertools.count()
        for node in self._nodes_to_name:
            while (name := f"{node.name or node.op_type}_{next(numbers)}") in self._node_names:
                pass
            node.name = name  # No two of these are equal: each ends in its own number.


def _likeness(node: onnx.NodeProto, inputs: list[str]) -> Hashable | None:
    """All of a node but its names. An export repeats a few hundred of these, each checked once."""
    op_type, outputs = node.op_type, node.output[:]
    if op_type in CONTROL_FLOW or "" in inputs or "" in outputs:
        return None
    attributes = tuple([held.SerializeToString() for held in node.attribute[:]])
    if sum(map(len, attributes)) > limits.SMALL_TENSOR_BYTES:
        return None
    return node.domain, op_type, node.overload, len(inputs), len(outputs), attributes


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


def _read_before_defined(nodes: Sequence[onnx.NodeProto], names: set[str]) -> set[str]:
    found: set[str] = set()
    for node in nodes:
        found.update(names.intersection(node.input))
        names = names.difference(node.output)
    return found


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
