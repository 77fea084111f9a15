"""An If whose branches differ in rank, as `squeeze(axis)` is exported."""

import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

import onnx_mend
from onnx_mend.ir_utils.diagnostics import Severity
from onnx_mend.verification.backends.module import BackendError
from tests.support import assert_same_results, noise, parse, run
from tests.targets.helpers import assert_right_in_iree, findings, legalized, needs_iree

DENSE = "y = Gemm(flat, w)"


def squeezing(then):
    text = f"""g (float[n, 4, frames] x) => (y) {{
        frames = Shape<start=2>(x) single = Equal(frames, one)
        flat = If(single) <then_branch = drop () => (dropped) {{ dropped = Squeeze(x, two) }},
                           else_branch = stay () => (same) {{ same = Identity(x) }}>
        {then} }}"""
    return parse(text.replace("(y)", "(float[?, ?] y)"), one=[1], two=[2], w=noise(4, 3))


def test_the_branch_that_a_later_node_refuses_is_dropped_and_still_fails():
    model = legalized(squeezing(DENSE))
    assert "If" not in {node.op_type for node in model.graph}
    assert_same_results(model, squeezing(DENSE), x=noise(3, 4, 1))
    with pytest.raises((Fail, InvalidArgument)):
        run(model, x=noise(3, 4, 2))


def test_two_branches_that_both_run_are_named():
    result = onnx_mend.check(squeezing("y = Flatten(flat)"), target="iree")
    assert findings(result, Severity.ERROR) == [("iree-rejected", "If_flat")]


@needs_iree
def test_iree_runs_the_one_branch_and_fails_loudly_for_the_other():
    model = legalized(squeezing(DENSE))
    with pytest.raises(BackendError, match="FAILED_PRECONDITION"):
        assert_right_in_iree(model, squeezing(DENSE), {"x": noise(3, 4, 1)}, {"x": noise(3, 4, 2)})
