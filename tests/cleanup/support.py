"""Runs cleanup passes on a copy of a model, and checks the copy against the original."""

import numpy as np
import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.files import load_model, to_proto
from onnx_mend.ir_utils.graph.nodes import all_nodes
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.cleanup import PIPELINE
from onnx_mend.passes.manager import PassManager
from tests.support import assert_same_results, parse

SIZES = ({"N": 3, "M": 5}, {"N": 1, "M": 2}, {"N": 0, "M": 4}, {"N": 2, "M": 0})
NONEMPTY = SIZES[:2]


def clean(model, passes=PIPELINE):
    """The cleaned copy. The passes must tell truly whether they changed it, and must settle."""
    copy, context = load_model(model), PassContext()
    before = serialized(copy)
    result = PassManager(passes).run_in_place(copy, context)
    assert result.modified == (serialized(copy) != before)
    assert not context.diagnostics
    return copy


def serialized(model):
    return to_proto(model).SerializeToString()


def operators(model):
    """The operators of the graph and its bodies, in one string."""
    return " ".join(node.op_type for node in all_nodes(model.graph))


def feeds_for(model, sizes):
    generator, feeds = np.random.default_rng(0), {}
    for value in model.graph.inputs:
        shape = [dim if isinstance(dim, int) else sizes[dim.value] for dim in value.shape]
        content = 3 * generator.standard_normal(shape)
        content = content > 0 if value.dtype == ir.DataType.BOOL else content
        feeds[value.name] = np.asarray(content).astype(value.dtype.numpy())
    return feeds


def check(passes, text, expected, sizes=SIZES, opset=18, **constants):
    """The passes leave the expected operators, a valid model, and the same numbers."""
    original = parse(text, opset, **constants)
    cleaned = clean(original, passes)
    assert operators(cleaned) == expected
    onnx.checker.check_model(to_proto(cleaned), full_check=True)
    for binding in sizes:
        assert_same_results(to_proto(cleaned), original, **feeds_for(original, binding))
    return cleaned


def constant_input(model, op_type, index):
    """The content of a constant input of the only such node."""
    (node,) = (node for node in all_nodes(model.graph) if node.op_type == op_type)
    return node.inputs[index].const_value.numpy().tolist()
