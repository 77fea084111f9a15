"""A model, its float16 form and its QDQ form get the same decisions."""

import itertools
import re
import shlex

import onnx_ir as ir
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnx_mend
from tests.decoders.precisions import in_float16, in_qdq
from tests.decoders.steps import STEPS
from tests.repair.freezing import frozen
from tests.repair.test_properties import samples
from tests.strategies import dynamic_graphs, seeded
from tests.support import parse
from tests.text.test_text import FILES


def decisions(model, input_shapes, assume):
    """The rules, the refusals, the limits and the outputs' dims, without the converter's nodes."""
    try:
        result = onnx_mend.repair(
            ir.to_proto(model), input_shapes=input_shapes, assume=assume, verify=False
        )
    except onnx_mend.RepairError as error:
        return {it.code for it in error.result.diagnostics if it.grade == "unresolved"}
    findings = {(it.code, it.rule_id, it.grade) for it in result.diagnostics if it.grade}
    shapes = [str(value.shape) for value in result.model.graph.outputs]
    return findings, sorted(map(str, result.limits)), shapes


def assert_same_decisions(model, input_shapes):
    """Quantised positions end with their range, which may also limit a dim to its export size."""
    shapes = ((input_shapes.get(it.name, ()), it.shape) for it in model.graph.inputs)
    ends = {f"{dim} <= {size}" for asked, own in shapes for dim, size in zip(asked, own or ())}
    for assume in ((), "likeliest"):
        plain = decisions(model, input_shapes, assume)
        assert decisions(in_float16(model), input_shapes, assume) == plain
        quantised = decisions(in_qdq(model), input_shapes, assume)
        if isinstance(plain, tuple) and isinstance(quantised, tuple):
            quantised[1][:] = (it for it in quantised[1] if it in plain[1] or it not in ends)
        assert quantised == plain


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_the_case_of_each_rule(path):
    for section in re.split(r"^# -----\n", path.read_text(encoding="utf-8"), flags=re.MULTILINE):
        words = shlex.split(re.findall("# RUN: (.*)", section)[0])
        flags = [
            text.split(":") for flag, text in itertools.pairwise(words) if flag == "--input-shape"
        ]
        shapes = {
            name: [int(d) if d.isdigit() else d for d in text.split(",")] for name, text in flags
        }
        assert_same_decisions(parse(re.sub(r"(?m)^#.*", "", section)), shapes)


@seeded(20)
@given(STEPS)
def test_decoder_steps(step):
    assert_same_decisions(step.model(), step.request())


@seeded(20)
@given(dynamic_graphs(), st.data())
def test_generated_graphs(graph, data):
    shapes = {
        value.name: [dim if isinstance(dim, int) else str(dim) for dim in value.shape]
        for value in graph.model().graph.inputs
    }
    assert_same_decisions(ir.from_proto(frozen(graph.proto, data.draw(samples(graph)))), shapes)
