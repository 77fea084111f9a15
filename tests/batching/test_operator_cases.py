"""ONNX's operator cases as one row each. benchmarks/batching_cases.py runs them in every form."""

import random
from collections import Counter, defaultdict

import pytest

from onnx_mend.passes.batching import rules  # noqa: F401
from onnx_mend.passes.batching.call import RULES
from tests.batching.operator_cases import ARRIVALS, OPERANDS, judge
from tests.shapes.test_conformance import cases

# Their results are as large as a row's data makes them, or the case's form has no batched one.
NOT_BATCHED = {
    *(
        "ConstantOfShape",
        "If",
        "Loop",
        "MaxUnpool",
        "NonMaxSuppression",
        "NonZero",
        "Range",
        "Scan",
    ),
    *("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss", "BatchNormalization"),
    *("StringNormalizer", "StringSplit", "Unique", "TfIdfVectorizer"),
}


def some_of_each_operator(seed, count):
    by_operator = defaultdict(list)
    for case in sorted(cases(), key=lambda case: case.name):
        if len(case.model.graph.node) == 1:
            by_operator[case.model.graph.node[0].op_type].append(case)
    pick = random.Random(seed).sample
    return [case for found in by_operator.values() for case in pick(found, min(count, len(found)))]


@pytest.mark.parametrize("arrival", ARRIVALS)
def test_no_row_changes(arrival):
    operands = random.Random(arrival)
    outcomes = {
        case.name: judge(case, operands.choice(OPERANDS), arrival)
        for case in some_of_each_operator(arrival, 1)
    }
    assert {name: it.detail for name, it in outcomes.items() if it.status == "wrong"} == {}
    counts = Counter(it.status for it in outcomes.values())
    assert counts["batched"] > max(len(outcomes) / 3, 2 * (counts["looped"] + counts["refused"]))


def test_an_operator_on_a_rows_data_needs_no_loop():
    chosen = some_of_each_operator(0, 1)
    unbatched = {
        case.model.graph.node[0].op_type
        for case in chosen
        if judge(case, "first", "first-axis").status not in ("batched", "skipped")
    }
    assert unbatched <= NOT_BATCHED


def test_the_judge_sees_a_rule_that_mixes_rows(monkeypatch):
    monkeypatch.setitem(RULES, "Softmax", lambda call: call.run(call[0].layout))
    case = next(case for case in cases() if case.name == "test_softmax_axis_0")
    assert judge(case, "first", "first-axis").status == "wrong"
