"""Helpers for the tests of batching. The oracle is always the original, run on each row alone."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import onnx_mend
from onnx_mend.ir_utils.graph.nodes import all_nodes
from tests.support import noise, run


def batched(model, **options):
    """A strict repair without verification. By default every input's first axis is the batch.

    The oracle is each row alone, so the rules that say so are assumed.
    """
    options.setdefault("assume", "rows-stay-apart,unit-axis-stays")
    if not options.keys() & {"input_shapes", "dynamic_axes", "dynamic_batch"}:
        fed = (value for value in model.graph.inputs if value.const_value is None)
        options["dynamic_axes"] = {value.name: {0: "batch"} for value in fed}
    return onnx_mend.repair(model, **{"strict": True, "verify": False, **options})


def refusal(model, **options):
    with pytest.raises(onnx_mend.RepairError) as raised:
        batched(model, **options)
    return next(found for found in raised.value.result.diagnostics if found.severity == "error")


def findings(result, code):
    return [found for found in result.diagnostics if found.code == code]


def row_loops(result):
    """For each Loop that was added, the operators of the original in it."""
    loops = (node for node in all_nodes(result.model.graph) if node.name.startswith("mend/rows"))
    return [
        [
            node.op_type
            for node in loop.attributes["body"].value
            if not node.name.startswith("mend/")
        ]
        for loop in loops
    ]


def shapes(values):
    return [str(value.shape).replace(" ", "") for value in values]


def batch_axis(value):
    return next((a for a, dim in enumerate(value.shape) if "batch" in str(dim)), None)


def assert_rows(result, original, count=3, **feeds):
    """Each row of each output is the original's for that row. Inputs not given are noise."""
    model = result.model
    onnx.checker.check_model(ir.to_proto(model), full_check=True)
    inputs = [value for value in model.graph.inputs if value.const_value is None]
    for seed, value in enumerate(inputs):
        if value.name not in feeds:
            sizes = [dim if isinstance(dim, int) else count for dim in value.shape]
            feeds[value.name] = noise(*sizes, seed=seed).astype(value.dtype.numpy())
    whole = run(model, **feeds)
    for row in range(count):
        alone = {
            value.name: _row(feeds[value.name], batch_axis(value), row, count) for value in inputs
        }
        for value, actual, expected in zip(model.graph.outputs, whole, run(original, **alone)):
            part = _row(actual, batch_axis(value), row, count)
            part = part[0] if part.ndim > expected.ndim else part
            np.testing.assert_allclose(part, expected, rtol=1e-4, atol=1e-5, strict=True)


def _row(array, axis, row, count):
    return array if axis is None else np.split(array, count, axis)[row]
