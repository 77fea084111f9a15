import numpy as np
import pytest

import onnx_mend
from onnx_mend.passes.sizes import solver
from onnx_mend.passes.sizes.engine import budget
from tests.support import parse


def repair_by_the_second_candidate():
    model = parse("g (float[6,2] x) => (float[6,2] y) <float c = {6}> { y = Mul(x, c) }")
    x = np.ones((7, 2), np.float32)
    example = {"x": x}, {"y": x * 7}
    return onnx_mend.repair(model, input_shapes={"x": ["seq", 2]}, examples=[example])


def test_a_small_model_gets_further_candidates():
    assert repair_by_the_second_candidate().attempts == 2


def test_a_spent_search_seeks_no_further_candidate(monkeypatch):
    monkeypatch.setattr(solver, "SEARCH_STEPS", 0)
    monkeypatch.setattr(budget, "LEAST_SOLVES", 1)
    with pytest.raises(onnx_mend.RepairError, match="no reading matches the examples"):
        repair_by_the_second_candidate()
