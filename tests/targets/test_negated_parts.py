"""A rotary embedding that is not the plain `rotate_half` must not look like it to IREE."""

import pytest

from tests.support import noise, op_types, parse
from tests.targets.helpers import apply, assert_right_in_iree, legalized, needs_iree, rewritten

PASS = "iree-decompose-operators"
FEEDS = [{"x": noise(2, 5, 6)}, {"x": noise(1, 3, 6)}]
HALVES = "front = Slice(x, zero, half, two) back = Slice(x, half, end, two)"
OTHER_PARTS = [
    "rest = Slice(x, one, end, one) front, back = Split<axis=2, num_outputs=2>(rest)",
    "front = Slice(x, zero, end, two, two) back = Slice(x, one, end, two, two)",
    "back, front = Split<axis=2, num_outputs=2>(x)",
    "front = Slice(x, zero, half, two) back = Slice(x, two, five, two)",
]


def rotating(cuts):
    text = f"""g (float[batch, seq, 6] x) => (float[?, ?, ?] y) {{
        {cuts} minus = Neg(back) y = Concat<axis=-1>(minus, front) }}"""
    return parse(text, zero=[0], one=[1], two=[2], half=[3], five=[5], end=[2**63 - 1])


@pytest.mark.parametrize("cuts", [HALVES, "front, back = Split<axis=2, num_outputs=2>(x)"])
def test_the_plain_rotation_stays(cuts):
    assert not apply(rotating(cuts), PASS).diagnostics


@pytest.mark.parametrize("cuts", OTHER_PARTS)
def test_other_parts_are_multiplied(cuts):
    assert "Neg" not in op_types(rewritten(rotating(cuts), PASS, *FEEDS))


@needs_iree
@pytest.mark.parametrize("cuts", [HALVES, *OTHER_PARTS])
def test_each_is_right_in_iree(cuts):
    assert_right_in_iree(legalized(rotating(cuts)), rotating(cuts), *FEEDS)
