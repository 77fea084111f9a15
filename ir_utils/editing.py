"""Adds and replaces nodes, with unique names and in the form that the model's opset needs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from onnx_mend.ir_utils.nodes import all_graphs as all_graphs
from onnx_mend.ir_utils.nodes import all_nodes as all_nodes
from onnx_mend.ir_utils.nodes import bodies, is_dead, is_used
from onnx_mend.ir_utils.nodes import constant_tensor as constant_tensor
from onnx_mend.ir_utils.nodes import is_standard as is_standard
from onnx_mend.ir_utils.nodes import live_nodes as live_nodes
from onnx_mend.ir_utils.nodes import subgraphs as subgraphs

NAME_PREFIX = "mend"


class Editor:
    """Edits one graph and its subgraphs. Use one for the length of a pass.

    New nodes go before the node last given to `before`, or else at the end of the graph.
    """

    def __init__(self, graph: ir.Graph, opset: int | None = None) -> None:
        self.graph = graph
        self.opset: int = opset or graph.opset_imports[""]
        self._anchor: ir.Node | None = None
        self._taken: set[str | None] | None = None
        self._suffixes: dict[str, int] = {}
        self._constants: dict[tuple[np.dtype[Any], tuple[int, ...], bytes], ir.Value] = {}

    def before(self, node: ir.Node | None) -> Self:
        """Moves the insertion point, also into a subgraph."""
        self._anchor = node
        return self

    def unique_name(self, stem: str) -> str:
        """`stem`, with a number if a node or a value has that name already."""
        if self._taken is None:
            self._taken = _names(self.graph)
        name = stem
        while name in self._taken:
            self._suffixes[stem] = self._suffixes.get(stem, 0) + 1
            name = f"{stem}_{self._suffixes[stem]}"
        self._taken.add(name)
        return name

    def constant(self, content: npt.ArrayLike, dtype: npt.DTypeLike | None = None) -> ir.Value:
        """An initializer with this content. Python integers become int64; small ones are shared."""
        array = as_array(content, dtype)
        key = (array.dtype, array.shape, array.tobytes()) if array.size <= 64 else None
        if key is not None and key in self._constants and self._constants[key].is_initializer():
            return self._constants[key]
        is_short = array.dtype == np.int64 and array.size <= 6
        label = "_".join(["const", *map(str, array.ravel() if is_short else ())])
        name = self.unique_name(f"{NAME_PREFIX}/{label}")
        # ir.tensor's test for a protocol takes longer than all the rest.
        tensor = (ir.Tensor if array.dtype.kind in "biuf" else ir.tensor)(array, name=name)
        value = ir.Value(
            name=name,
            shape=ir.Shape(array.shape),
            type=ir.TensorType(tensor.dtype),
            const_value=tensor,
        )
        self.graph.register_initializer(value)
        if key is not None:
            self._constants[key] = value
        return value

    def make_node(
        self,
        op_type: str,
        inputs: Sequence[ir.Value | None],
        label: str,
        outputs: int = 1,
        /,
        **attributes: Any,
    ) -> ir.Node:
        """A named node that is in no graph yet."""
        node = ir.node(op_type, inputs, attributes, num_outputs=outputs)
        node.name = self.unique_name(f"{NAME_PREFIX}/{label}")
        for index, value in enumerate(node.outputs):
            value.name = self.unique_name(f"{node.name}:{index}")
        return node

    def insert(self, node: ir.Node) -> ir.Node:
        """Puts a node at the insertion point."""
        if self._anchor is None:
            self.graph.append(node)
        else:
            self._anchor.prepend(node)
        return node

    def add(self, op_type: str, *inputs: ir.Value | None, **attributes: Any) -> ir.Value:
        """Inserts a standard node with one output, and returns that."""
        return self.insert(self.make_node(op_type, inputs, op_type, **attributes)).outputs[0]

    def add_with_axes(
        self, op_type: str, value: ir.Value, axes: Sequence[int], **attributes: Any
    ) -> ir.Value:
        """Inserts a Squeeze, Unsqueeze or Reduce node, whose axes became an input at some opset."""
        since = 13 if op_type in ("Squeeze", "Unsqueeze", "ReduceSum") else 18
        if self.opset >= since:
            return self.add(op_type, value, self.constant(list(axes)), **attributes)
        return self.add(op_type, value, axes=list(axes), **attributes)

    def cast(self, value: ir.Value, dtype: ir.DataType) -> ir.Value:
        """Inserts a Cast."""
        return self.add("Cast", value, to=int(dtype))

    def replace(self, old: ir.Value, new: ir.Value) -> None:
        """Makes every reader of `old` read `new`. A graph output keeps its name and metadata.

        `new` must not be computed from `old`. The producer of `old` stays, unused.
        """
        for user, index in tuple(old.uses()):
            user.replace_input_with(index, new)
        graph = old.graph
        if graph is None or not old.is_graph_output():
            return
        if new.producer() is None or new.graph is not graph or new.is_graph_output():
            identity = self.make_node("Identity", [new], "Identity")
            graph.append(identity)
            new = identity.outputs[0]
        name, old.name = old.name, self.unique_name(f"{NAME_PREFIX}/replaced")
        _inherit(new, old, name)
        for index, output in enumerate(graph.outputs):
            if output is old:
                graph.outputs[index] = new

    def replace_node(self, node: ir.Node, *values: ir.Value) -> None:
        """Replaces a node's outputs by `values`, and removes it. Further outputs must be unused."""
        for old, new in zip(node.outputs, values):
            self.replace(old, new)
        if node.graph is not None:
            node.graph.remove(node, safe=True)


def as_array(content: npt.ArrayLike, dtype: npt.DTypeLike | None = None) -> npt.NDArray[Any]:
    """The content as an array. Python integers become int64, and so does an empty list."""
    array = np.asarray(content, dtype)
    is_untyped = array.size == 0 and dtype is None and not isinstance(content, np.ndarray)
    return array.astype(np.int64) if is_untyped else array


def set_input(node: ir.Node, index: int, value: ir.Value | None) -> None:
    """Sets an input, also one past the node's last."""
    if index >= len(node.inputs):
        node.resize_inputs(index + 1)
    node.replace_input_with(index, value)


def route_through_identity(graph: ir.Graph, index: int) -> ir.Node:
    """Makes an Identity produce a graph's output, which can then be rewired like an input."""
    old = graph.outputs[index]
    node = ir.node("Identity", [old], name=f"{NAME_PREFIX}/output/{old.name}")
    new, name = node.outputs[0], old.name
    old.name = f"{NAME_PREFIX}/folded/{name}"
    _inherit(new, old, name)
    graph.append(node)
    graph.outputs[index] = new
    return node


def prune(*values: ir.Value | None) -> None:
    """Removes those of the values that are unused, and then what only they used."""
    pending = list(values)
    while pending:
        value = pending.pop()
        if value is None or is_used(value) or value.is_graph_input():
            continue
        producer, graph = value.producer(), value.graph
        if producer is not None and is_dead(producer):
            pending += detach(producer)
        elif graph is not None and value.name and value.is_initializer():
            del graph.initializers[value.name]
            value.const_value = None  # An analysis keeps the value, and would keep its bytes.


def detach(node: ir.Node) -> list[ir.Value | None]:
    """Takes a node out of its graph, and returns the values that it and its bodies read."""
    read: list[ir.Value | None] = []
    readers = [node]
    for body in bodies(node):
        readers += all_nodes(body)
    for reader in readers:
        read += reader.inputs
        reader.resize_inputs(0)
    if node.graph is not None:
        node.graph.remove(node)
    return read


def _inherit(new: ir.Value, old: ir.Value, name: str | None) -> None:
    new.name, new.type, new.shape, new.doc_string = name, old.type, old.shape, old.doc_string
    new.metadata_props.update(old.metadata_props)


def _names(root: ir.Graph) -> set[str | None]:
    names = {*root.initializers.data, *(value.name for value in root.inputs)}
    for node in root:
        names.add(node.name)
        for value in node.outputs:
            names.add(value.name)
        for subgraph in subgraphs(node):
            names |= _names(subgraph)
    return names
