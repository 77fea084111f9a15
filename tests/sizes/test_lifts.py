"""Forms that say a size twice, or hide it in a subgraph, are made plain before the solver runs."""

import numpy as np
import pytest

import onnx_mend
from tests.repair.support import repaired
from tests.support import noise, parse, run
from tests.targets.test_edges import AT_LEAST_1D, CONSTANTS


def test_a_cross_correlation_takes_a_template_of_any_size():
    model = parse("""g (float[1,1,12] x, float[1,1,5] template) => (float[1,1,?] y) {
        y = Conv <kernel_shape = [5]> (x, template) }""")
    result = repaired(model, {"x": [1, 1, "n"], "template": [1, 1, "m"]})
    x, template = noise(1, 1, 17), noise(1, 1, 8, seed=1)
    (y,) = run(result.model, x=x, template=template)
    np.testing.assert_allclose(y[0, 0], np.correlate(x[0, 0], template[0, 0]), atol=1e-5)


def test_a_short_template_may_have_had_a_pad_that_came_to_nothing():
    model = parse("""g (float[1,1,12] x, float[1,1,2] template) => (float[1,1,?] y) {
        y = Conv <kernel_shape = [2]> (x, template) }""")
    with pytest.raises(onnx_mend.RepairError):
        onnx_mend.repair(model, input_shapes={"x": [1, 1, "n"], "template": [1, 1, "m"]})


def test_hstack_by_dynamo_takes_any_length():
    text = f"""g (float[12] x) => (float[24] y) {{
        other = Neg(x)  both = SequenceConstruct(x, other)  all = SequenceMap<{AT_LEAST_1D}>(both)
        a = SequenceAt(all, first)  b = SequenceAt(all, step)  y = Concat<axis=0>(a, b) }}"""
    model = parse(text, **{name: CONSTANTS[name] for name in ("first", "step", "one")})
    x = noise(7)
    np.testing.assert_array_equal(
        run(repaired(model, {"x": ["n"]}).model, x=x)[0], np.hstack([x, -x])
    )
