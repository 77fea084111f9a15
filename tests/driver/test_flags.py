import contextlib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onnx_mend import UsageError
from onnx_mend.cli.flags import (
    parse_input_ranges,
    parse_input_values,
    parse_overrides,
    parse_sample,
    parse_shapes,
)

seeded = settings(derandomize=True, deadline=None, max_examples=100)
names = st.text(min_size=1) | st.sampled_from(["input:0", "onnx::Resize_5", "a:1=b", "x:2,3"])
dim_names = st.sampled_from(["batch", "h", "_n2", "höhe", "batch size", "seq-len"])
sizes = st.integers(0, 10**17)
expressions = st.sampled_from(["7", "h//16", "min(h, 2)", "max(1,w)*2", '"a:b"+1'])
bounds = st.floats(allow_nan=False, allow_infinity=False)


@seeded
@given(st.dictionaries(names, st.lists(dim_names | sizes, max_size=5), max_size=3))
def test_input_shapes_round_trip(shapes):
    texts = [f"{name}:{','.join(map(str, shape))}" for name, shape in shapes.items()]
    assert parse_shapes(texts) == shapes


@seeded
@given(st.dictionaries(dim_names, sizes, min_size=1))
def test_samples_round_trip_in_one_flag_or_several(sample):
    pairs = [f"{name}={size}" for name, size in sample.items()]
    assert parse_sample(pairs) == parse_sample([",".join(pairs)]) == sample


@seeded
@given(names, st.dictionaries(st.integers(-8, 8), expressions, min_size=1))
def test_overrides_round_trip_in_one_flag_or_several(node, axes):
    pairs = [f"{axis}={text}" for axis, text in axes.items()]
    assert parse_overrides([f"{node}:{','.join(pairs)}"]) == {node: axes}
    assert parse_overrides([f"{node}:{pair}" for pair in pairs]) == {node: axes}


@seeded
@given(names, st.tuples(bounds, bounds).map(sorted).map(tuple))
def test_ranges_round_trip(name, pair):
    assert parse_input_ranges([f"{name}:{pair[0]},{pair[1]}"]) == {name: pair}


@seeded
@given(st.text(":,=-+. 012٣²xe[]\n", max_size=12))
@pytest.mark.parametrize(
    "parse",
    [parse_shapes, parse_input_values, parse_sample, parse_overrides, parse_input_ranges],
)
def test_any_text_gives_a_value_or_a_usage_error(parse, text):
    with contextlib.suppress(UsageError):
        assert parse([text])


@pytest.mark.parametrize(
    ("parse", "texts", "message"),
    [
        (parse_shapes, ["x:-2,3"], "'-2' is neither a size nor a dynamic dim. Write it as"),
        (parse_shapes, ["x:[1,3"], "'[1' is neither"),
        (parse_shapes, ["x:1.5"], "'1.5' is neither"),
        (parse_input_values, ["sr"], "it needs an input, '=' and a value"),
        (parse_input_values, ["sr=fast"], "'fast' is no number"),
        (parse_shapes, ["x:1,,3"], "'' is neither"),
        (parse_shapes, ["x:1", "x:2"], "gives 'x' two different values"),
        (parse_sample, ["h=2.5"], "'h=2.5' does not give a dim a size"),
        (parse_overrides, ["Resize:h//16"], "a node, a colon, an axis and '='"),
        (parse_overrides, ["Resize:2="], "axis 2 has no expression"),
        (parse_input_ranges, ["x:3"], "needs two numbers"),
        (parse_input_ranges, ["x:3,1"], "the lower one first"),
        (parse_input_ranges, ["x:0,nan"], "must be finite"),
    ],
)
def test_errors_say_what_to_write(parse, texts, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        parse(texts)


@pytest.mark.parametrize(
    ("written", "value"),
    [("(.5, -.25, 2.)", [0.5, -0.25, 2]), ("16_000", 16000), ("TRUE", True), ('"(.5)"', "(.5)")],
)
def test_values_in_the_spelling_of_python(written, value):
    assert parse_input_values([f"x={written}"]) == {"x": value}
