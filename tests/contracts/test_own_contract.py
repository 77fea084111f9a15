"""A healthy model meets the contract that was written from it, before a repair and after."""

import pytest

import onnx_mend
from tests.support import assert_same_results, noise, parse
from tests.verification.models import ints, unary


@pytest.mark.parametrize("declared", ["Sigmoidy_dim_0, Sigmoidy_dim_1", "rows, 4", "batch, width"])
def test_the_contract_survives_the_repair(declared):
    model = unary("y = Sigmoid(x)", out=declared)
    contract = onnx_mend.contract_of(model)
    assert onnx_mend.check(model, contract=contract).ok
    assert onnx_mend.repair(model, contract=contract).ok


def test_an_exporters_name_in_a_stored_contract_requires_nothing():
    contract = onnx_mend.Contract(inputs={"x": ["batch", 4]}, outputs={"y": [None, "y_dim_1"]})
    assert onnx_mend.repair(unary("y = Sigmoid(x)", out="batch, y_dim_1"), contract=contract).ok


def test_a_model_that_meets_its_contract_keeps_its_results():
    model = parse(
        """g (float[1,1,h,w] x) => (float[1,1,?,?] y) <float[1,1,8,8] a> {
        a = Relu(x)  y = Resize(a, , , sizes) }""",
        sizes=ints(1, 1, 8, 8),
    )
    result = onnx_mend.repair(model, contract=onnx_mend.contract_of(model))
    assert_same_results(result.to_proto(), model, x=noise(1, 1, 5, 6))


def test_a_repair_that_misses_the_contract_does_not_advise_itself():
    contract = onnx_mend.Contract(inputs={}, outputs={"y": [None, 5]})
    (error,) = onnx_mend.repair(unary("y = Sigmoid(x)"), contract=contract, force=True).errors
    assert "repair --contract" not in error.hint
