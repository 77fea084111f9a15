"""A restored dim must reach the outputs sensibly."""

import numpy as np
import pytest

from tests.support import noise
from tests.verification.models import failed, ints, unary, verdicts


def test_a_batch_inside_a_token_axis_fails():
    body = "flat = Reshape(x, to) y = Concat<axis=1>(tokens, flat)"
    constants = {"to": ints(1, -1, 4), "tokens": noise(1, 5, 4)}
    result = verdicts(*(unary(body, it, **constants) for it in ("1, 8, 4", "batch, 8, 4")))
    assert "y is [1, 8*batch + 5, 4]: batch was poured into axis 1" in result["output-dims"].detail


@pytest.mark.parametrize(
    ("sizes", "status"),
    [("h, h", "failed"), ("h, eight", "failed"), ("h, w", "passed"), ("h, three", "passed")],
)
def test_an_image_that_lost_its_width_fails(sizes, status):
    body = f"""h = Shape<start=2, end=3>(x) w = Shape<start=3>(x)
               to = Concat<axis=0>(ones, {sizes}) y = Resize(x, "", "", to)"""
    constants = {"ones": ints(1, 1), "eight": ints(8), "three": ints(3)}
    models = (unary(body, it, **constants) for it in ("1, 1, 8, 8", "1, 1, height, width"))
    assert verdicts(*models)["output-dims"].status == status


def test_rows_that_a_traced_loop_left_zero_are_a_fault_of_the_original():
    body = """s = Shape(x) blank = ConstantOfShape(s) row = Slice(x, zero, one)
              y = ScatterND(blank, place, row)"""
    model = unary(body, zero=ints(0), one=ints(1), place=np.int64([[0]]))
    results = verdicts(model, model)
    assert failed(results) == ["batch-rows"]
    assert "all zero but for its first row" in results["batch-rows"].detail
