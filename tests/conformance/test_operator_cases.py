"""A share of ONNX's operator cases through the default pipeline. The benchmark runs them all."""

import random
import re

import numpy as np
import onnx_ir as ir
import pytest

import onnx_mend
from tests.conformance.exclusions import EXCLUSIONS, exclusion_for
from tests.conformance.judge import judge
from tests.conformance.variants import AS_THEY_ARE, SYMBOLIC, VARIANTS
from tests.shapes.test_conformance import cases

SHARE = 500


def case_named(name):
    return next(case for case in cases() if case.name == name)


@pytest.mark.parametrize("variant", VARIANTS)
def test_no_result_changes_and_no_dim_is_false(variant):
    chosen = random.Random(variant).sample(sorted(cases(), key=lambda case: case.name), SHARE)
    outcomes = {case.name: judge(case, variant) for case in chosen}
    faults = {
        name: outcome.faults[0]
        for name, outcome in outcomes.items()
        if outcome.faults and not exclusion_for(name, variant, outcome.faults)
    }
    assert faults == {}
    assert sum(outcome.sizes > 0 for outcome in outcomes.values()) > 0.8 * SHARE


@pytest.mark.parametrize("exclusion", EXCLUSIONS, ids=lambda exclusion: exclusion.cases)
def test_an_exclusion_is_still_needed(exclusion):
    variant = exclusion.variant
    meant = [case for case in cases() if re.fullmatch(exclusion.cases, case.name)]
    found = {exclusion_for(case.name, variant, judge(case, variant).faults) for case in meant}
    assert found == {exclusion}


@pytest.mark.parametrize("name", ["test_nonzero_example", "test_top_k", "test_tile"])
def test_verification_accepts_a_case_whose_output_size_follows_its_values(name):
    assert judge(case_named(name), AS_THEY_ARE, verify=True).faults == []


def spoil_results(monkeypatch, spoil):
    repair = onnx_mend.repair

    def spoiled(*arguments, **options):
        result = repair(*arguments, **options)
        spoil(result.model.graph)
        return result

    monkeypatch.setattr(onnx_mend, "repair", spoiled)


def test_the_judge_sees_a_changed_result(monkeypatch):
    spoil_results(monkeypatch, lambda graph: setattr(graph[0], "op_type", "Abs"))
    faults = judge(case_named("test_relu"), AS_THEY_ARE).faults
    assert faults == ["the result differs on onnxruntime at size 1"]


def test_the_judge_sees_a_dim_that_is_true_at_the_recorded_size_only(monkeypatch):
    case = case_named("test_relu")
    shape = ir.Shape(np.shape(case.data_sets[0][1][0]))
    spoil_results(monkeypatch, lambda graph: setattr(graph.outputs[0], "shape", shape))
    (fault,) = judge(case, SYMBOLIC).faults
    assert fault.startswith("y is declared [3, 4, 5], and is (6, 8, 10)")
