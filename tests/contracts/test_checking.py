"""Describing models, and checking and repairing them against contracts."""

import json

import numpy as np
import onnx_ir as ir
import pytest

import onnx_mend
from onnx_mend.contracts import (
    Contract,
    check_contract,
    contract_of,
    describe,
    manifest_of,
    request_for,
)
from onnx_mend.contracts.formats import parse_contract
from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit, Severity
from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.graph.stored_limits import store_limits
from onnx_mend.passes.request import SizeRequest
from tests.support import noise, parse, run
from tests.verification.models import encoder, ints, unary

SEQ = Contract(inputs={"x": [1, "seq"]})


def errors(model, contract):
    return [it for it in check_contract(model, contract) if it.severity is Severity.ERROR]


def codes(model, contract):
    return [found.code for found in errors(model, contract)]


def manifest(length=(True, 512), options=(True, 8), names=("input_ids", "attention_mask")):
    keys = ("dynamic_sequence_length", "sequence_length", "dynamic_options", "option_count")
    document = dict(zip(keys, (*length, *options)), input_names=names)
    return parse_contract(json.dumps(document))


def chooser(shape, more=""):
    return parse(f"""g (int64[{shape}] input_ids, int64[{shape}] attention_mask {more})
        => (int64[{shape}] y) {{ y = Mul(input_ids, attention_mask) }}""")


def test_describe_tells_the_kinds_of_dim_apart():
    model = parse("""g (int64[1, n, ?, 0, 5] ids, float[] any, float one, seq(float[2]) list)
        => (float one) {}""")
    model.graph.inputs[0].shape = ir.Shape([1, "n", None, 0, -1])
    assert describe(model) == {
        "version": 1,
        "inputs": [
            {"name": "ids", "dtype": "INT64", "shape": [1, "n", None, 0, None]},
            {"name": "any", "dtype": "FLOAT", "shape": None},
            {"name": "one", "dtype": "FLOAT", "shape": []},
            {"name": "list", "dtype": "SEQUENCE(FLOAT)", "shape": [2]},
        ],
        "outputs": [{"name": "one", "dtype": "FLOAT", "shape": []}],
    }


def test_a_model_meets_the_files_that_are_written_from_it():
    model = encoder("batch, sequence_length")
    assert contract_of(model)["max"] == {"sequence_length": 16}
    assert manifest_of(model) == {
        "dynamic_sequence_length": True,
        "sequence_length": 16,
        "dynamic_options": False,
        "option_count": 1,
        "input_names": ["ids", "mask"],
    }
    for document in (contract_of(model), manifest_of(model)):
        found = check_contract(model, parse_contract(json.dumps(document)))
        assert {it.code for it in found} == {"contract-confirmed"}


def test_the_manifest_of_a_static_model():
    document = manifest_of(chooser("1, 4, 32"))
    assert (document["option_count"], document["sequence_length"]) == (4, 32)
    assert not document["dynamic_options"] and not document["dynamic_sequence_length"]


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ("1, seq", []),
        ("1, 512", ["contract-static"]),
        ("1, length", ["contract-name"]),
        ("1, ?", ["contract-name"]),
        ("2, seq", ["contract-size"]),
        ("batch, seq", ["contract-size"]),
        ("seq", ["contract-rank"]),
    ],
)
def test_declared_axes(shape, expected):
    assert codes(unary("y = Relu(x)", shape), SEQ) == expected


def test_outputs_are_checked_too():
    contract = Contract(inputs=SEQ.inputs, outputs={"y": [None, "seq"]})
    assert codes(unary("y = Relu(x)", "1, seq", "1, 8"), contract) == ["contract-static"]


def test_a_baked_size_is_named_and_confirmed_by_running():
    [found] = errors(unary("y = Reshape(x, to)", "1, seq", to=ints(1, 512)), SEQ)
    assert (found.code, found.node) == ("contract-name-only", "Reshape_y")
    assert "runs at seq=512 and fails at seq=" in found.message


def test_an_output_that_does_not_follow_its_dim_is_found_by_running():
    model = unary("y = Slice(x, a, b, c)", "1, seq", "1, seq", a=ints(0), b=ints(8), c=ints(1))
    [found] = errors(model, Contract(inputs=SEQ.inputs, outputs={"y": [1, "seq"]}))
    assert "axis 1 of y is 8" in found.message


def test_a_baked_size_that_never_fails_is_found_by_the_repair_passes():
    model = unary("h = Relu(x) y = Reshape(h, to)", "batch, 2, 4", "1, 8", to=ints(1, -1))
    model.graph[0].outputs[0].shape = ir.Shape([1, 2, 4])  # left over from a static export
    model.graph[0].outputs[0].dtype = ir.DataType.FLOAT
    [found] = errors(model, Contract(inputs={"x": ["batch", 2, 4]}))
    assert (found.code, found.node) == ("contract-name-only", "Reshape_y")
    assert "against the repaired model" in found.message


def test_a_model_that_cannot_run_is_not_confirmed():
    [found] = check_contract(unary("y = local.Mystery(x)", "1, seq"), SEQ)
    assert (found.code, found.severity) == ("contract-unconfirmed", Severity.WARNING)


def test_budgets_are_checked_against_tables_and_stored_limits():
    def budget(size):
        return Contract(inputs={"ids": ["batch", "seq"]}, max={"seq": size})

    model = encoder("batch, seq")
    assert codes(model, budget(16)) == []
    assert "stops at 16" in errors(model, budget(17))[0].message
    store_limits(model, [Limit(dims.symbol("seq"), "<=", 12)])
    assert "stops at 12" in errors(model, budget(16))[0].message


def test_dims_that_grow_together_have_no_bound_but_a_limit_on_their_sum():
    model = parse("""g (float[past] a, float[seq] b, float[total] c) => (float[total] y) {
        both = Concat<axis=0>(a, b) y = Add(both, c) }""")
    assert "max" not in contract_of(model)
    assert codes(model, parse_contract(json.dumps(contract_of(model)))) == []
    store_limits(model, [Limit(dims.symbol("past") + dims.symbol("seq"), "<=", 64)])
    assert contract_of(model)["max"] == {"past": 63, "seq": 63}


def test_a_short_table_is_not_taken_for_a_baked_size():
    body = "n = Size(x) places = Range(zero, n, one) rows = Gather(table, places) y = Add(x, rows)"
    model = unary(body, "1, seq", zero=np.int64(0), one=np.int64(1), table=noise(9))
    assert [found.code for found in check_contract(model, SEQ)] == ["contract-confirmed"]


def test_a_budget_is_run():
    body = "n = Size(x) places = Range(zero, n, one) rows = Gather(table, places) y = Add(x, rows)"
    model = unary(body, "1, seq", zero=np.int64(0), one=np.int64(1), table=noise(40))
    assert codes(model, Contract(inputs=SEQ.inputs, max={"seq": 40})) == []
    assert codes(model, Contract(inputs=SEQ.inputs, max={"seq": 41})) == ["contract-budget"]


@pytest.mark.parametrize(
    ("shape", "flags", "expected"),
    [
        ("1, options, sequence_length", {}, set()),
        ("1, live_candidates, sequence_length", {}, set()),
        ("1, options, 512", {}, {"contract-static"}),
        ("1, 8, sequence_length", {}, {"contract-static"}),
        ("1, options, seq", {}, {"contract-name"}),
        ("1, 8, 512", {"length": (False, 512), "options": (False, 8)}, set()),
        ("1, 8, 256", {"length": (False, 512), "options": (False, 8)}, {"contract-size"}),
        ("1, options, sequence_length", {"options": (False, 8)}, {"contract-size"}),
        ("1, sequence_length", {}, {"contract-no-axis"}),
    ],
)
def test_manifests(shape, flags, expected):
    assert set(codes(chooser(shape), manifest(**flags))) == expected


def test_a_manifest_finds_options_on_an_input_of_their_own():
    model = chooser("1, 128", ", int64[1, 8] markers")
    request = request_for(manifest(names=("input_ids", "attention_mask", "markers")), model)
    assert request.input_shapes == {
        "input_ids": [1, "sequence_length"],
        "attention_mask": [1, "sequence_length"],
        "markers": [1, "options"],
    }


def test_a_misspelt_name_gets_the_place_and_the_nearest_one():
    with pytest.raises(UsageError, match=r"inputs\.input_idz: .*Did you mean 'input_ids'"):
        check_contract(chooser("1, 8"), Contract(inputs={"input_idz": [1, 8]}))
    with pytest.raises(UsageError, match=r"input_names\[1\]: .*Did you mean 'attention_mask'"):
        check_contract(chooser("1, 8"), manifest(names=("input_ids", "mask")))


def test_a_request_fills_open_axes_takes_the_mask_along_and_yields_to_the_user():
    contract = Contract(inputs={"input_ids": [None, "seq"]})
    shapes = request_for(contract, chooser("2, 8")).input_shapes
    assert shapes == {"input_ids": [2, "seq"], "attention_mask": [2, "seq"]}
    base = SizeRequest(input_shapes={"input_ids": ["n", "seq"]})
    assert request_for(contract, chooser("2, 8"), base).input_shapes["input_ids"] == ["n", "seq"]


def test_repair_goes_towards_a_contract():
    frozen = unary("y = Reshape(x, to)", "1, 6, 4", "1, 6, 2, 2", to=ints(1, 6, 2, 2))
    contract = Contract(inputs={"x": [1, "seq", 4]}, outputs={"y": [1, "seq", 2, 2]})
    repaired = onnx_mend.repair(frozen, contract=contract).model
    assert codes(repaired, contract) == []
    assert run(repaired, x=noise(1, 9, 4))[0].shape == (1, 9, 2, 2)
