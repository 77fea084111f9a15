"""Sizes in Reshape targets and Squeezes, against the values that numpy computes."""

import numpy as np
import pytest

from tests.repair.support import (
    IMAGE,
    IMAGES,
    SEQUENCE,
    SEQUENCES,
    assert_computes,
    image_model,
    limits,
    refusal,
    repaired,
    sequence_model,
    softmax,
)
from tests.support import noise, parse


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ([1, 6, 2, 2], lambda x: x.reshape(*x.shape[:2], 2, 2)),
        ([1, -1, 2], lambda x: x.reshape(len(x), -1, 2)),
        ([6, 4], lambda x: x.reshape(-1, 4)),
        ([1, 24], lambda x: x.reshape(len(x), -1)),
    ],
)
def test_reshape(target, expected):
    result = repaired(sequence_model("y = Reshape(x, target)", target=target), SEQUENCE)
    assert_computes(result, expected, *SEQUENCES)


def test_a_length_that_equals_the_hidden_size_is_told_apart_by_origin():
    model = parse(
        """g (float[1,4,4] x) => (float[?] y) {
        turned = Transpose <perm = [0, 2, 1]> (x)
        y = Reshape(turned, target) }""",
        target=[1, 2, 2, 4],
    )
    assert_computes(
        repaired(model, SEQUENCE), lambda x: x.swapaxes(1, 2).reshape(len(x), 2, 2, -1), *SEQUENCES
    )


def test_a_square_image_splits_back_into_height_and_width():
    model = image_model(
        """turned = Transpose <perm = [0, 1, 3, 2]> (x)
        flat = Reshape(turned, tokens)
        y = Reshape(flat, grid)""",
        tokens=[1, 2, 64],
        grid=[1, 2, 8, 8],
    )
    assert_computes(repaired(model, IMAGE), lambda x: x.swapaxes(2, 3), *IMAGES)


def test_batch_second_attention_merges_the_batch_with_the_heads():
    model = parse(
        """g (float[6,1,4] x) => (float[?] y) {
        split = Reshape(x, heads)
        q = Transpose <perm = [1, 0, 2]> (split)
        k = Transpose <perm = [1, 2, 0]> (split)
        scores = MatMul(q, k)
        y = Softmax(scores) }""",
        heads=[6, 2, 2],
    )

    def expected(x):
        q = x.reshape(len(x), -1, 2).swapaxes(0, 1)
        return softmax(q @ q.swapaxes(1, 2))

    assert_computes(repaired(model, {"x": ["seq", "batch", 4]}), expected, (6, 1, 4), (5, 3, 4))


def test_windows_keep_their_size_and_bring_a_limit():
    model = image_model(
        """cut = Reshape(x, windows)
        y = ReduceMax <keepdims = 0> (cut, axes)""",
        windows=[1, 2, 2, 4, 2, 4],
        axes=[3, 5],
    )
    result = repaired(model, IMAGE, assume="likeliest")
    assert sorted(limits(result)) == ["height % 4 == 0", "width % 4 == 0"]
    assert_computes(
        result, lambda x: x.reshape(len(x), 2, -1, 4, x.shape[3] // 4, 4).max((3, 5)), *IMAGES
    )


def test_the_search_finds_a_grid_whose_outer_size_a_weight_fixes():
    weight = noise(2, 2)
    model = sequence_model(
        """grid = Reshape(x, target)
        last = Transpose <perm = [0, 2, 3, 1]> (grid)
        y = MatMul(last, weight)""",
        target=[1, 2, 3, 4],
        weight=weight,
    )
    assert_computes(
        repaired(model, SEQUENCE),
        lambda x: x.reshape(len(x), 2, -1, 4).transpose(0, 2, 3, 1) @ weight,
        (1, 6, 4),
        (2, 10, 4),
    )


def test_a_reshape_that_stood_for_a_transpose():
    model = sequence_model(
        """steps = Reshape(x, time_major)
        sums = CumSum(steps, axis)
        y = Reshape(sums, batch_major)""",
        time_major=[6, 1, 4],
        batch_major=[1, 6, 4],
        axis=0,
    )
    assert_computes(repaired(model, SEQUENCE), lambda x: x.cumsum(1), *SEQUENCES)


def test_a_declared_batch_that_a_minus_one_swallows():
    model = parse(
        "g (float[batch,6,4] x) => (float[batch,12,2] y) { y = Reshape(x, t) }", t=[1, -1, 2]
    )
    assert_computes(repaired(model), lambda x: x.reshape(len(x), 12, 2), (1, 6, 4), (3, 6, 4))


def test_a_squeeze_without_axes_keeps_a_batch_of_one():
    model = sequence_model("mean = ReduceMean(x, axes)\n y = Squeeze(mean)", batch=2, axes=[1])
    assert_computes(repaired(model, SEQUENCE), lambda x: x.mean(1), *SEQUENCES)


def test_a_squeeze_of_the_batch_merges_it():
    weight = noise(4, 3)
    model = sequence_model(
        """rows = Squeeze(x, first)
        mixed = Gemm(rows, weight)
        y = Unsqueeze(mixed, first)""",
        first=[0],
        weight=weight,
    )
    assert_computes(repaired(model, SEQUENCE), lambda x: x @ weight, *SEQUENCES)


def test_a_literal_target_behind_an_unknown_operator_is_refused():
    model = sequence_model("odd = local.Plugin(x)\n y = Reshape(odd, target)", target=[1, 24])
    assert refusal(model, SEQUENCE).node == "Plugin_odd"


def test_a_constant_that_a_run_time_target_reshapes_gets_its_batch():
    queries = noise(1, 2, 4)
    model = sequence_model(
        """rows = Shape <end = 1> (x)
        target = Concat <axis = 0> (rows, rest)
        y = Reshape(queries, target)""",
        queries=queries,
        rest=[8],
    )
    result = repaired(model, SEQUENCE, assume="number-by-chance")
    assert_computes(result, lambda x: np.tile(queries.ravel(), (len(x), 1)), *SEQUENCES)


def test_a_squeeze_of_everything_that_an_unsqueeze_undoes():
    model = image_model(
        "mean = GlobalAveragePool(x)\n flat = Squeeze(mean)\n y = Unsqueeze(flat, first)", first=[0]
    )
    assert_computes(repaired(model, IMAGE), lambda x: x.mean((2, 3)), *IMAGES)


def test_setting_a_reshape_by_hand_satisfies_strict():
    model = sequence_model("y = Reshape(x, target)", target=[1, 2, 3, 4])
    assert refusal(model, SEQUENCE, strict=True).code == "size-unresolved"
    result = repaired(model, SEQUENCE, strict=True, overrides={"Reshape_y": {0: "batch", 1: 2}})
    assert_computes(result, lambda x: x.reshape(len(x), 2, -1, 4), (3, 10, 4))


def test_grid_attention_keeps_the_span_of_the_block_attention_before_it():
    def attend(name, source):
        return f"""{name}_keys = Transpose <perm = [0, 1, 3, 2]> ({source})
            {name}_scores = MatMul({source}, {name}_keys)
            {name}_weights = Softmax({name}_scores)
            {name} = MatMul({name}_weights, {source})"""

    model = parse(
        f"""g (float[1,9,4] x) => (float[?] y) {{
        blocks = Reshape(x, cut)
        {attend("near", "blocks")}
        flat = Reshape(near, whole)
        cells = Reshape(flat, cut)
        grid = Transpose <perm = [0, 2, 1, 3]> (cells)
        {attend("y", "grid")} }}""",
        cut=[1, 3, 3, 4],
        whole=[1, 9, 4],
    )

    def attended(x):
        return softmax(x @ x.swapaxes(2, 3)) @ x

    def expected(x):
        near = attended(x.reshape(len(x), -1, 3, 4))
        return attended(near.reshape(len(x), 3, -1, 4).swapaxes(1, 2))

    # Three blocks of any length, and then three strided groups, would leave the same file.
    assert_computes(repaired(model, SEQUENCE, assume="likeliest"), expected, (2, 15, 4))
