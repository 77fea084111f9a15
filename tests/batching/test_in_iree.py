"""A Loop over the rows compiles in IREE, and gives each row its own result there."""

import numpy as np
import pytest

from tests.batching.support import batched, findings
from tests.support import noise, parse
from tests.targets.helpers import assert_right_in_iree, needs_iree

pytestmark = needs_iree

REGIONS = {
    "selection": """flat = Reshape(x, all) positive = Greater(flat, nought)
        found = NonZero(positive) chosen = Gather(flat, found)
        total = ReduceSum <keepdims = 0> (chosen) y = Mul(x, total)""",
    "branch": """total = ReduceSum <keepdims = 0> (x) positive = Greater(total, nought)
        y = If (positive) <then_branch = a () => (float[1,1,6] p) { p = Tanh(x) },
        else_branch = b () => (float[1,1,6] q) { q = Neg(x) }>""",
}


@pytest.mark.parametrize("body", REGIONS.values(), ids=REGIONS)
def test_a_loop_over_the_rows(body):
    text = f"g (float[1,1,6] x) => (float[1,1,6] y) {{ {body} }}"
    model = parse(text, all=[-1], nought=np.float32(0))
    result = batched(model, target="iree")
    assert findings(result, "batch-loop")
    feeds = ({"x": noise(count, 1, 6)} for count in (1, 4))
    assert_right_in_iree(result.model, batched(model).model, *feeds)
