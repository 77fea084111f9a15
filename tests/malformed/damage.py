"""Ways to break a healthy ModelProto, as converters and hand edits do.

Each takes the model, which it edits, and a `random.Random`. It may find nothing to break.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from onnx_mend.ir_utils.graph.nodes import RANDOM

NEWEST_OPSET = 23


def bodies_of(node):
    return [it.g for it in node.attribute if it.HasField("g")]


def graphs_of(model):
    """The main graph, the functions, and all bodies."""
    found = [model.graph, *model.functions]
    for graph in found:
        found += [body for node in graph.node for body in bodies_of(node)]
    return found


def opset_of(model):
    return next((it.version for it in model.opset_import if not it.domain), 0)


def _stamp(model, opset):
    for owner in (model, *model.functions):
        for item in owner.opset_import:
            item.version = item.version if item.domain else opset


def _some(items, random):
    items = list(items)
    return random.sample(items, random.randint(1, len(items))) if items else []


def _constants(model):
    for graph in graphs_of(model):
        yield from getattr(graph, "initializer", ())
        nodes = (node for node in graph.node if node.op_type in ("Constant", "ConstantOfShape"))
        yield from (it.t for node in nodes for it in node.attribute if it.HasField("t"))


def _retype_constants(model, random, old, new):
    for tensor in _some((it for it in _constants(model) if it.data_type == old), random):
        content = numpy_helper.to_array(tensor)
        if np.array_equal(converted := content.astype(new), content):
            tensor.CopyFrom(numpy_helper.from_array(converted, tensor.name))


def _retype_casts(model, random, old, new):
    nodes = (node for graph in graphs_of(model) for node in graph.node if node.op_type == "Cast")
    targets = [it for node in nodes for it in node.attribute if (it.name, it.i) == ("to", old)]
    for target in _some(targets, random):
        target.i = new


def double_constants(model, random):
    _retype_constants(model, random, TensorProto.FLOAT, np.float64)
    _retype_casts(model, random, TensorProto.FLOAT, TensorProto.DOUBLE)


def int32_indices(model, random):
    _retype_constants(model, random, TensorProto.INT64, np.int32)
    _retype_casts(model, random, TensorProto.INT64, TensorProto.INT32)


def left_at_float32(model, random):
    """For a float16 model."""
    _retype_constants(model, random, TensorProto.FLOAT16, np.float32)
    _retype_casts(model, random, TensorProto.FLOAT16, TensorProto.FLOAT)


def false_annotations(model, random):
    model.CopyFrom(onnx.shape_inference.infer_shapes(model))
    for value in _some(model.graph.value_info, random):
        if value.type.tensor_type.elem_type:
            value.type.tensor_type.elem_type = TensorProto.FLOAT16


def raised_opset(model, random):
    if 0 < opset_of(model) < NEWEST_OPSET:
        _stamp(model, random.randint(opset_of(model) + 1, NEWEST_OPSET))


def lowered_opset(model, random):
    if opset_of(model) > 9:
        _stamp(model, random.randint(9, opset_of(model) - 1))


def missing_import(model, random):
    del model.opset_import[random.randrange(len(model.opset_import))]
    model.opset_import.add(domain="unused", version=1)


def doubled_import(model, random):
    model.opset_import.add(domain=random.choice(["", "ai.onnx"]), version=random.randint(9, 21))


def new_ir_version(model, random):
    model.ir_version = onnx.IR_VERSION + random.randint(1, 3)


def _set_nodes(graph, nodes):
    nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in nodes]
    del graph.node[:]
    graph.node.extend(nodes)


def unsorted_nodes(model, random):
    for graph in reversed(graphs_of(model)):
        _set_nodes(graph, random.sample(list(graph.node), len(graph.node)))


def shared_names(model, random):
    for graph in graphs_of(model):
        for node in graph.node:
            node.name = random.choice(["first", "second"])


def repeated_nodes(model, random):
    for graph in reversed(graphs_of(model)):
        nodes = list(graph.node)
        for node in _some((it for it in nodes if _is_repeatable(it)), random):
            nodes.insert(random.randint(nodes.index(node) + 1, len(nodes)), node)
        _set_nodes(graph, nodes)


def _is_repeatable(node):
    return not bodies_of(node) and node.op_type not in {*RANDOM, "Dropout"}


def updates_in_place(model, random):
    """A result takes the name of an operand that nothing else reads."""
    graphs = graphs_of(model)
    for graph in graphs:
        readers = [node for other in graphs for node in other.node]
        returned = {getattr(it, "name", it) for other in graphs for it in other.output}
        made = {name for node in graph.node for name in node.output} - returned - {""}
        for node in list(graph.node):
            old = node.input[0] if node.input else None
            later = readers[readers.index(node) + 1 :]
            is_free = (
                old in made and not any(old in it.input for it in later) and not bodies_of(node)
            )
            if is_free and node.output[0] in made and random.random() < 0.7:
                for reader in later:
                    reader.input[:] = [old if it == node.output[0] else it for it in reader.input]
                node.output[0] = old


def untyped_outputs(model, random):
    given = {value.name for value in model.graph.input}
    for value in _some((it for it in model.graph.output if it.name not in given), random):
        value.ClearField("type")


DAMAGES = [
    double_constants,
    int32_indices,
    left_at_float32,
    false_annotations,
    raised_opset,
    lowered_opset,
    missing_import,
    doubled_import,
    new_ir_version,
    unsorted_nodes,
    shared_names,
    repeated_nodes,
    updates_in_place,
    untyped_outputs,
]


def _inner_copy(model):
    """The nodes and constants of the main graph, with other names for its outputs."""
    graph = model.graph
    nodes = [helper.make_node("Constant", [], [it.name], value=it) for it in graph.initializer]
    inner = helper.make_graph([*nodes, *graph.node], "inner", [], graph.output)
    for value in inner.output:
        inner.node.add(op_type="Identity", input=[value.name], output=[f"{value.name}.inner"])
        value.name += ".inner"
    del graph.node[:], graph.initializer[:], graph.value_info[:]
    return inner


def in_a_function(model):
    """The same model, all of it in one local function."""
    inner, graph = _inner_copy(model), model.graph
    inputs, outputs = ([it.name for it in values] for values in (graph.input, graph.output))
    results = [value.name for value in inner.output]
    imports = list(model.opset_import)
    model.functions.append(helper.make_function("own", "All", inputs, results, inner.node, imports))
    graph.node.append(helper.make_node("All", inputs, outputs, domain="own"))
    model.opset_import.add(domain="own", version=1)
    model.ir_version = max(model.ir_version, 8)


def in_a_body(model):
    """The same model, all of it in both branches of an If."""
    inner, graph = _inner_copy(model), model.graph
    graph.initializer.append(numpy_helper.from_array(np.array(True), "always"))
    graph.input.append(helper.make_tensor_value_info("always", TensorProto.BOOL, []))
    outputs = [value.name for value in graph.output]
    graph.node.append(
        helper.make_node("If", ["always"], outputs, then_branch=inner, else_branch=inner)
    )
    model.ir_version = max(model.ir_version, 4)
