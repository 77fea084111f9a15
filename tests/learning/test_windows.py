"""A pool whose window is given at run time equals the operator."""

import pytest

from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.learning.formulas import leaf
from onnx_mend.learning.windows import with_run_time_attributes
from tests.support import assert_same_results, noise, parse


@pytest.mark.parametrize("ceil_mode", [0, 1])
@pytest.mark.parametrize(
    "form", ["MaxPool<", "AveragePool<count_include_pad=0, ", "AveragePool<count_include_pad=1, "]
)
def test_a_pool_by_gather_equals_the_pool(form, ceil_mode):
    window = f"kernel_shape=[3, 4], strides=[2, 3], pads=[1, 2, 1, 1], ceil_mode={ceil_mode}"
    text = f"g (float[1, 2, h, w] x) => (float[1, 2, ?, ?] y) {{ y = {form}{window}>(x) }}"
    model = parse(text, opset=19)
    (node,) = model.graph
    with_run_time_attributes(Rewriter(model).before(node), node, {"strides": [leaf(2), leaf(3)]})
    assert "Gather" in {it.op_type for it in model.graph}
    for sides in [(4, 4), (7, 9), (8, 11)]:
        assert_same_results(model, parse(text, opset=19), x=noise(1, 2, *sides))
