import contextlib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onnx_mend import UsageError, parse_pipeline
from onnx_mend.passes.pipeline import Pipeline, Repeat
from onnx_mend.passes.pipeline_text import passes_named
from onnx_mend.passes.registry import PIPELINE_NAMES, all_passes
from tests.driver.samples import Swap, Tunable

seeded = settings(derandomize=True, deadline=None, max_examples=150)
labels = st.text() | st.sampled_from(["none", "", '"', "a,b", "{x=1}", "true"])
tunables = st.builds(
    Tunable,
    count=st.integers(),
    ratio=st.floats(allow_nan=False),
    is_eager=st.booleans(),
    label=st.none() | labels,
    mode=st.sampled_from(["fast", "exact"]),
)


def pipelines_of(steps):
    return st.lists(steps, max_size=3).map(tuple).map(Pipeline)


steps = st.recursive(
    tunables | st.builds(Swap, labels),
    lambda inner: st.builds(Repeat, pipelines_of(inner), st.integers(1, 99)),
    max_leaves=6,
)


def read(text):
    return parse_pipeline(text, [Swap, Tunable])


@seeded
@given(pipelines_of(steps))
def test_a_printed_pipeline_parses_back(pipeline):
    assert read(str(pipeline)) == pipeline


@seeded
@given(st.lists(st.sampled_from([*'{}(),=" ', "swap", "tunable", "repeat", "max", "count", "1"])))
def test_any_text_gives_a_pipeline_or_a_usage_error(tokens):
    with contextlib.suppress(UsageError):
        pipeline = read("".join(tokens))
        assert read(str(pipeline)) == pipeline


def test_options_are_typed_and_spacing_is_free():
    text = " swap , repeat{max=4}( tunable{count=-3 is_eager=true, ratio=1e-2}, swap )"
    body = Pipeline((Tunable(count=-3, ratio=0.01, is_eager=True), Swap()))
    assert read(text) == Pipeline((Swap(), Repeat(body, 4)))
    assert str(read(text)) == "swap,repeat{max=4}(tunable{count=-3,ratio=0.01,is-eager=true},swap)"


@pytest.mark.parametrize("name", PIPELINE_NAMES)
def test_a_named_pipeline_is_an_item_and_prints_as_its_passes(name):
    expanded = str(parse_pipeline(name))
    assert str(read(f"swap,{name}")) == f"swap,{expanded}"
    assert str(parse_pipeline(expanded)) == expanded


def test_no_two_passes_or_pipelines_share_a_name():
    names = [*(kind.name for kind in all_passes()), *PIPELINE_NAMES, "repeat", "all"]
    assert len(names) == len(set(names))


def test_skipping_reaches_into_groups_and_drops_empty_ones():
    pipeline = read("swap,repeat(swap),repeat{max=2}(swap,tunable),cleanup")
    skipped = passes_named(["swap", "cleanup"], pipeline)
    assert str(pipeline.without(skipped)) == "repeat{max=2}(tunable)"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("swop", "no pass is named 'swop'. Did you mean 'swap'?"),
        ("swap,", "column 6: expected the name of a pass, found the end"),
        ("swap swap", "column 6: expected ',' or the end, found 'swap'"),
        ("swap{old}", "expected '=', found '}'"),
        ('swap{old="a}', "expected a value"),
        ("swap{olt=a}", "swap has no option 'olt'. Did you mean 'old'?"),
        ("swap{old=a,old=b}", "the option old is given twice"),
        ("tunable{count=many}", "count of tunable must be an integer, not 'many'"),
        ("tunable{is-eager=perhaps}", "must be true or false"),
        ("tunable{mode=slow}", "must be fast or exact"),
        ("repeat{max=0}(swap)", "max, which is 1 or more"),
        ("repeat(swap", "expected ',' or ')'"),
        ("cleanup{a=1}", "cleanup is a pipeline, and takes no options"),
        ("repeat(" * 2000, "16 deep at most"),
    ],
    ids=lambda value: value[:24],
)
def test_errors_name_the_place_and_the_cause(text, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        read(text)
