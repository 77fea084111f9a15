"""Makes a model for one row of each of ONNX's operator cases, and judges its batched form."""

import copy
from dataclasses import dataclass

import numpy as np
import onnx
import onnx_ir as ir
from onnx import helper, numpy_helper

import onnx_mend
from tests.batching.support import row_loops
from tests.shapes.test_conformance import content_of
from tests.support import run

OPERANDS = ("first", "second", "data", "all")
"""Which inputs differ from row to row. The others are constants."""
ARRIVALS = ("stacked", "dynamic", "first-axis", "second-axis", "last-axis", "inside")
"""How the batch lies in those inputs when they reach the operator."""
ROWS = 3

_RANDOM = ("Bernoulli", "RandomUniformLike", "training_dropout")


@dataclass
class Outcome:
    status: str
    """skipped, batched, looped, refused or wrong."""
    detail: str = ""


def judge(case, operands, arrival, pipeline="hold-batch,add-batch,cleanup"):
    try:
        model, rows = _row_model(case, operands, arrival)
        # onnxruntime's BatchNormalization writes its running statistics into the arrays fed.
        expected = [run(model, **copy.deepcopy(row)) for row in rows]
    except Exception as error:  # onnxruntime lacks the kernel, or a row is no valid input
        return Outcome("skipped", str(error))
    axes = {value.name: {0: "batch"} for value in (*model.graph.input, *model.graph.output)}
    try:
        result = onnx_mend.run_passes(model, pipeline, dynamic_axes=axes)
    except onnx_mend.RepairError as error:
        found = error.result.diagnostics
        return Outcome("refused", next(it.code for it in found if it.severity == "error"))
    feeds = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
    try:
        actual = run(result.model, **feeds)
        for index, whole in enumerate(actual):
            _compare(whole, np.concatenate([outputs[index] for outputs in expected]))
    except Exception as error:
        return Outcome("wrong", " ".join(str(error).split())[:300])
    return Outcome("looped" if row_loops(result) else "batched")


def _compare(actual, expected):
    if expected.dtype.kind == "f":
        loose = expected.dtype == np.float16
        np.testing.assert_allclose(
            actual, expected, 1e-2 if loose else 1e-3, 1e-3 if loose else 1e-5, strict=True
        )
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def _row_model(case, operands, arrival):
    if any(name.lower() in case.name.replace("_", "") or name in case.name for name in _RANDOM):
        raise ValueError("random")
    if "dynamicquantize" in case.name:
        raise ValueError("it stays across the batch")
    model = ir.from_proto(case.model)
    graph, opset = model.graph, model.opset_imports.get("", 0)
    if opset < 7 or not all(
        isinstance(v.type, ir.TensorType) for v in (*graph.inputs, *graph.outputs)
    ):
        raise ValueError("not covered")
    contents = [np.asarray(content_of(data)) for data in case.data_sets[0][0]]
    proto, rows = ir.to_proto(model), [{} for _ in range(ROWS)]
    builder = _Wrapper(proto, opset)
    for index, (value, content) in enumerate(zip(graph.inputs, contents)):
        is_data = index == 0 or content.ndim > 1 or content.dtype.kind == "f"
        if {"first": index == 0, "second": index == 1 and is_data, "data": is_data, "all": True}[
            operands
        ]:
            name, order = builder.feed(value, content.shape, arrival)
            for number, row in enumerate(rows):
                row[name] = order(_varied(content, number))
        else:
            proto.graph.initializer.append(numpy_helper.from_array(content, value.name))
    if not rows[0]:
        raise ValueError("no such input")
    builder.finish()
    return proto, rows


def _varied(content, number):
    """Other data that is valid wherever the recorded is: the same elements, moved and scaled."""
    moved = (
        np.roll(content, number, 0) if content.ndim > 1 or content.dtype != np.int64 else content
    )
    if content.dtype.kind == "f" and content.size > 8:
        moved = np.roll(moved * (1 - number / 8), number, -1)
    return np.asarray(moved, content.dtype)


class _Wrapper:
    """Gives the inputs and outputs a first axis of size 1."""

    def __init__(self, proto, opset):
        self.proto, self.opset, self.before, self.inputs = proto, opset, [], []

    def feed(self, value, shape, arrival):
        """Returns the new input's name, and what turns an operand into that input."""
        name, rank = f"{value.name}.row", len(shape)
        if arrival in ("stacked", "dynamic") or not rank or 0 in shape:
            sizes = [f"size{n}" if arrival == "dynamic" and n > 1 else n for n in shape]
            self._declare(name, value, [1, *sizes])
            self.before.append(self._with_axes("Squeeze", name, value.name))
            return name, lambda content: content[None]
        axis = {"second-axis": min(1, rank - 1), "last-axis": rank - 1}.get(arrival, 0)
        order = [axis, *(other for other in range(rank) if other != axis)]
        moved = [shape[other] for other in order]
        self._declare(name, value, [1, *moved])
        source = name
        if arrival == "inside":  # [n, 1, ...], so that the batch is the inner factor of an axis
            source = f"{name}.turned"
            self.before.append(
                helper.make_node("Transpose", [name], [source], perm=[1, 0, *range(2, rank + 1)])
            )
        self.proto.graph.initializer.append(
            numpy_helper.from_array(np.array(moved), f"{name}.shape")
        )
        self.before += [
            helper.make_node("Reshape", [source, f"{name}.shape"], [f"{name}.merged"]),
            helper.make_node(
                "Transpose", [f"{name}.merged"], [value.name], perm=np.argsort(order).tolist()
            ),
        ]
        return name, lambda content: content.transpose(order)[None]

    def finish(self):
        graph = self.proto.graph
        after = [self._with_axes("Unsqueeze", it.name, f"{it.name}.row") for it in graph.output]
        outputs = [
            helper.make_tensor_value_info(
                f"{it.name}.row",
                it.type.tensor_type.elem_type,
                [1, *[None] * len(it.type.tensor_type.shape.dim)],
            )
            for it in graph.output
        ]
        weights = [*graph.initializer, numpy_helper.from_array(np.array([0]), "axis.0")]
        nodes = [*self.before, *graph.node, *after]
        graph.CopyFrom(helper.make_graph(nodes, "row", self.inputs, outputs, weights))
        self.proto.ir_version = min(max(self.proto.ir_version, 4), onnx.IR_VERSION)

    def _declare(self, name, value, shape):
        self.inputs.append(helper.make_tensor_value_info(name, value.dtype, shape))

    def _with_axes(self, op_type, source, result):
        if self.opset >= 13:
            return helper.make_node(op_type, [source, "axis.0"], [result])
        return helper.make_node(op_type, [source], [result], axes=[0])
