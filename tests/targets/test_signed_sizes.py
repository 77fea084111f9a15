"""A compiler rounds a division of sizes otherwise than ONNX, which shows if one is negative."""

import numpy as np
import pytest

import onnx_mend
from tests.support import noise, parse
from tests.targets.helpers import apply, assert_right_in_iree, legalized, needs_iree, rewritten

PASS = "iree-size-arithmetic"
FEEDS = [{"x": noise(n)} for n in (3, 7, 9, 14)]
SIGNED = [
    f"{operator}({dividend}, {divisor})"
    for operator in ("Div", "Mod", "Mod<fmod=1>")
    for dividend, divisor in (("rest", "four"), ("rest", "minus"), ("n", "minus"))
]


def as_long_as(size):
    text = f"""g (float[n] x) => (float[?] y) {{
        n = Shape(x) rest = Sub(nine, n) twice = Add(rest, rest) size = {size}
        length = Add(size, nine) y = Expand(one, length) }}"""
    return parse(text, two=[2], four=[4], minus=[-4], nine=[9], one=np.float32([1]))


@pytest.mark.parametrize("size", ["Div(n, four)", "Mod(n, four)", "Div(twice, two)"])
def test_a_division_that_cannot_round_otherwise_stays(size):
    assert not apply(as_long_as(size), PASS).diagnostics


@pytest.mark.parametrize("size", SIGNED)
def test_any_other_is_rewritten_once(size):
    assert not apply(rewritten(as_long_as(size), PASS, *FEEDS), PASS).diagnostics


@needs_iree
@pytest.mark.parametrize("size", SIGNED)
def test_each_is_right_in_iree(size):
    model = apply(as_long_as(size), f"{PASS},annotate").model
    assert_right_in_iree(model, as_long_as(size), *FEEDS)


@needs_iree
def test_a_pad_to_a_multiple_is_right_in_iree():
    text = """g (float[n] x) => (float[?] y) {
        n = Shape(x) minus = Neg(n) fill = Mod(minus, four) pads = Concat<axis=0>(zero, fill)
        y = Pad(x, pads) }"""
    model = parse(text, zero=[0], four=[4])
    assert_right_in_iree(onnx_mend.repair(model, target="iree").model, model, *FEEDS)


@needs_iree
@pytest.mark.parametrize("pads", ["zero, amount, zero, zero", "zero, one, zero, amount"])
def test_a_pad_that_crops_at_some_sizes_is_right_in_iree(pads):
    text = f"""g (float[2, n] x) => (float[2, ?] y) {{
        n = Shape<start=1>(x) amount = Sub(n, five) pads = Concat<axis=0>({pads})
        y = Pad(x, pads) }}"""
    model, feeds = parse(text, zero=[0], one=[1], five=[5]), [{"x": noise(2, n)} for n in (3, 5, 8)]
    mended = rewritten(model, "iree-pad-by-gather,annotate", *feeds)
    assert not apply(mended, "iree-pad-by-gather").diagnostics
    assert_right_in_iree(mended, model, *feeds)


@needs_iree
@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
def test_pads_that_are_an_input_may_crop_in_iree(mode):
    text = f'g (float[n] x, int64[2] pads) => (float[?] y) {{ y = Pad<mode="{mode}">(x, pads) }}'
    feeds = [{"x": noise(7), "pads": np.int64(it)} for it in ([-2, 1], [2, -3], [1, 0])]
    assert_right_in_iree(legalized(parse(text)), parse(text), *feeds)
