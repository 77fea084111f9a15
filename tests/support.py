"""Helpers that tests of every area share."""

from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort

FIXTURES = Path(__file__).parent.parent / "fixtures"


def parse(text, opset=18, **constants):
    """A model from the ONNX text of a graph. Keyword arguments become initializers."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "com.microsoft" : 1, "local" : 1]>'
    proto = onnx.parser.parse_model(text if text.lstrip().startswith("<") else header + text)
    for name, content in constants.items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(content), name))
    used = {node.domain for node in ir.traversal.RecursiveGraphIterator(ir.from_proto(proto).graph)}
    imports = [item for item in proto.opset_import if item.domain in {"", *used} or proto.functions]
    del proto.opset_import[:]
    proto.opset_import.extend(imports)
    for node in proto.graph.node:
        node.name = node.name or f"{node.op_type}_{node.output[0]}"
    return ir.from_proto(proto)


def run(model, **feeds):
    """The outputs of unoptimised onnxruntime, as a list."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    proto = ir.to_proto(model) if isinstance(model, ir.Model) else model
    return ort.InferenceSession(proto.SerializeToString(), options).run(None, feeds)


def noise(*shape, seed=0):
    """Seeded float32 noise."""
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def op_types(model):
    """The operators of the main graph, without Constant."""
    return [node.op_type for node in model.graph if node.op_type != "Constant"]


def assert_close(actual, expected, rtol=1e-4, atol=1e-5):
    """The same shape and type, and close values. numpy 1 has no `strict` for that."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    types = [(it.shape, it.dtype) for it in (actual, expected)]
    assert types[0] == types[1], f"Not equal in shape or type: {types}"
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol)


def assert_same_results(model, reference, **feeds):
    """Both models give the same shapes, types and values for these inputs."""
    for actual, expected in zip(run(model, **feeds), run(reference, **feeds), strict=True):
        assert_close(actual, expected)
