"""ONNX's own operator cases: what the analysis claims agrees with their recorded outputs."""

import functools
import warnings

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from onnx.backend.test.case import node as node_cases

from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from tests.shapes.oracle import false_claims, is_resolved


@functools.cache
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return node_cases.collect_testcases(None)


def content_of(data):
    if isinstance(data, onnx.TensorProto):
        return onnx.numpy_helper.to_array(data)
    return [content_of(item) for item in data] if isinstance(data, list) else data


def analyse(case, symbolic, constant):
    """With `constant`, small inputs after the first become initializers, as in an export."""
    model = ir.from_proto(case.model)
    inputs, outputs = ([content_of(data) for data in part] for part in case.data_sets[0])
    observed = dict(zip([*model.graph.inputs, *model.graph.outputs], [*inputs, *outputs]))
    for index, (value, content) in enumerate(zip(list(model.graph.inputs), inputs)):
        if not isinstance(value.type, ir.TensorType):
            continue
        content = np.asarray(content)
        if constant and index and content.ndim <= 1 and value.dtype != ir.DataType.STRING:
            model.graph.inputs.remove(value)
            value.const_value = ir.tensor(content, name=value.name)
            model.graph.register_initializer(value)
        elif symbolic:
            value.shape = ir.Shape([f"d{index}_{axis}" for axis in range(content.ndim)])
    return ShapeAnalysis(model).run(), observed


@pytest.mark.parametrize("symbolic", [False, True], ids=["as-they-are", "symbolic"])
def test_no_false_claim_and_no_rule_fails(symbolic):
    faults, resolved = {}, 0
    for case in cases():
        analysis, observed = analyse(case, symbolic, constant=symbolic)
        if found := [*false_claims(analysis, observed), *analysis.malformed.values()]:
            faults[case.name] = found[0]
        facts = map(analysis.fact, analysis.model.graph.outputs)
        resolved += all(is_resolved(analysis, fact) for fact in facts)
    assert faults == {}
    assert resolved > 0.8 * len(cases())
