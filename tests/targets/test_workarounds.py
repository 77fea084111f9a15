"""Each workaround keeps onnxruntime's results, is right in IREE, and is needed there."""

import os
from dataclasses import dataclass

import numpy as np
import pytest

from onnx_mend.ir_utils.diagnostics import Severity
from onnx_mend.passes.pipeline_text import parse_pipeline
from onnx_mend.passes.targets import iree
from onnx_mend.verification.backends.module import BackendError
from tests.support import noise, parse
from tests.targets.helpers import (
    apply,
    assert_right_in_iree,
    findings,
    iree_version,
    legalized,
    needs_iree,
    rewritten,
)


@dataclass
class Case:
    workaround: str
    text: str
    shapes: list
    """For each run, the shape of each input. The last run is empty if onnxruntime allows."""
    opset: int = 18

    def model(self):
        return parse(self.text, self.opset)

    def feeds(self):
        names = [value.name for value in self.model().graph.inputs]
        return [
            {name: noise(*shape, seed=seed) for seed, (name, shape) in enumerate(zip(names, run))}
            for run in self.shapes
        ]


IMAGES = [[(1, 2, 4, 6)], [(3, 2, 10, 4)], [(0, 2, 4, 6)]]
CASES = [
    Case(
        "iree-inline-functions",
        """g (float[n, 4] x) => (float[n, 4] y) { a = local.twice(x) y = local.twice(a) }
        <domain: "local", opset_import: ["" : 18]> twice (p) => (q) { q = Add(p, p) }""",
        [[(1, 4)], [(3, 4)], [(0, 4)]],
    ),
    Case(
        "iree-raise-opset",
        """g (float[n, 2, 3] x) => (float[n, 4, 3] y) {
            c = Concat<axis=1>(x, x) y = Softmax(c) }""",
        [[(1, 2, 3)], [(3, 2, 3)], [(0, 2, 3)]],
        opset=10,
    ),
    Case(
        "iree-decompose-fused",
        "g (float[n, 4] x) => (float[n, 4] y) { y = com.microsoft.Gelu(x) }",
        [[(1, 4)], [(3, 4)], [(0, 4)]],
    ),
    Case(
        "iree-expand-operators",
        """g (float[n, 4] x, float[4] s) => (float[n, 4] y) {
            r = RMSNormalization<epsilon=0.1>(x, s) y = Swish<alpha=2.0>(r) }""",
        [[(1, 4), (4,)], [(3, 4), (4,)], [(0, 4), (4,)]],
        opset=24,
    ),
    Case(
        "iree-decompose-instance-norm",
        """g (float[n, 3, h, w] x, float[3] s, float[3] b) => (float[n, 3, h, w] y) {
            y = InstanceNormalization<epsilon=0.1>(x, s, b) }""",
        [[(batch, 3, 4, 5), (3,), (3,)] for batch in (1, 2, 0)],
    ),
    Case(
        "iree-full-rank-expand",
        """g (float[n, 2, 1] x) => (float[n, 2, 3] y) {
            s = Constant<value_ints=[3]>() y = Expand(x, s) }""",
        [[(1, 2, 1)], [(3, 2, 1)], [(0, 2, 1)]],
    ),
    Case(
        "iree-full-rank-resize",
        """g (float[n, 2, h, w] x) => (float[n, 2, 6, 9] y, float[n, 2, h, ?] z) {
            sizes = Constant<value_ints=[9, 6]>()
            y = Resize<mode="linear", axes=[3, 2]>(x, , , sizes)
            scales = Constant<value_floats=[2.0]>()
            z = Resize<mode="linear", axes=[-1]>(x, , scales) }""",
        [[(1, 2, 3, 4)], [(2, 2, 5, 3)], [(0, 2, 3, 4)]],
    ),
    Case(
        "iree-resize-by-gather",
        """g (float[n, 2, h, w] x) => (float[n, 2, 3, 9] y) {
            sizes = Constant<value_ints=[3, 9]>() lead = Shape<end=2>(x)
            all = Concat<axis=0>(lead, sizes)
            y = Resize<mode="cubic", antialias=1, cubic_coeff_a=-0.5>(x, , , all) }""",
        IMAGES,
    ),
    Case(
        "iree-decompose-pixel-shuffle",
        "g (float[n, 2, h, w] x) => (float[n, 8, ?, ?] y) { y = SpaceToDepth<blocksize=2>(x) }",
        IMAGES,
    ),
    Case(
        "iree-resize-by-sizes",
        """g (float[n, 2, h, w] x) => (float[n, 4, h, w] y) {
            small = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(x)
            scales = Constant<value_floats=[1.0, 1.0, 2.0, 2.0]>()
            large = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(
                small, , scales)
            y = Concat<axis=1>(x, large) }""",
        IMAGES,
    ),
    Case(
        "iree-plain-conv-transpose",
        """g (float[n, 2, h, w] x, float[2, 3, 3, 3] k) => (float[n, 6, ?, ?] y) {
            y = ConvTranspose<group=2, strides=[2, 2], auto_pad="SAME_UPPER">(x, k) }""",
        [[*image, (2, 3, 3, 3)] for image in IMAGES],
    ),
    Case(
        "iree-explicit-pool-padding",
        """g (float[n, 2, h, w] x) => (float[n, 2, ?, ?] y, float[n, 2, ?, ?] z) {
            y = MaxPool<auto_pad="SAME_UPPER", kernel_shape=[3, 3], strides=[2, 2]>(x)
            z = AveragePool<auto_pad="SAME_LOWER", kernel_shape=[3, 3], strides=[2, 2]>(x) }""",
        [[(1, 2, 7, 4)], *IMAGES[1:]],
    ),
    Case(
        "iree-pad-by-gather",
        """g (float[n, 2, h, w] x) => (float[n, 2, ?, ?] y) {
            pads = Constant<value_ints=[0, 0, 1, 2, 0, 0, 2, 1]>()
            y = Pad<mode="reflect">(x, pads) }""",
        IMAGES,
    ),
    Case(
        "iree-read-top-k-values",
        """g (float[n, 756] x) => (int64[n, 3] y) {
            k = Constant<value_ints=[3]>()
            values, y = TopK(x, k) }""",
        [[(1, 756)], [(3, 756)]],
    ),
    Case(
        "iree-clamp-slice-starts",
        """g (float[n, 2, h, w] x) => (float[n, 2, h, ?] y) {
            last = Constant<value_ints=[-1]>() first = Constant<value_ints=[0]>()
            start = Constant<value_ints=[5]>() y = Slice(x, start, first, last, last) }""",
        IMAGES,
    ),
    Case(
        "iree-frame-grid-sample",
        """g (float[n, 2, h, w] x, float[n, 5, 5, 2] grid) => (float[n, 2, 5, 5] y) {
            y = GridSample(x, grid) }""",
        [[image, (image[0], 5, 5, 2)] for (image,) in IMAGES],
    ),
    Case(
        "iree-recurrent-as-loop",
        """g (float[t, n, 4] x, float[2, 9, 4] w, float[2, 9, 3] r) => (float[t, 2, n, 3] y) {
            y = GRU<hidden_size=3, direction="bidirectional", linear_before_reset=1>(x, w, r) }""",
        [[(*lead, 4), (2, 9, 4), (2, 9, 3)] for lead in ((3, 1), (5, 2), (1, 2))],
    ),
    Case(
        "iree-carry-loop-outputs",
        """g (float[t, n, 4] x, float[n, 4] start) => (float[n, 4] last, float[t, n, 4] y) {
            shape = Shape(x) zero = Constant<value=int64 {0}>() trips = Gather(shape, zero)
            last, y = Loop(trips, , start) <body = b (int64 i, bool go, float[n, 4] h)
                => (bool again, float[n, 4] next, float[n, 4] row) {
                again = Identity(go) frame = Gather(x, i) next = Add(h, frame) row = Tanh(next) }>
        }""",
        [[(3, 1, 4), (1, 4)], [(5, 2, 4), (2, 4)], [(2, 0, 4), (0, 4)]],
    ),
    Case(
        "iree-capture-loop-starts",
        """g (float[t, n, 4] x, float[4, 4] w) => (float[n, 4] y) {
            shape = Shape(x) zero = Constant<value=int64 {0}>() trips = Gather(shape, zero)
            frames = Tanh(x) first = Gather(x, zero) start = Cos(first)
            yes = Constant<value=bool {1}>()
            last = Loop(trips, yes, start) <body = b (int64 i, bool go, float[n, 4] h)
                => (bool again, float[n, 4] next) {
                again = Identity(go) frame = Gather(frames, i) m = MatMul(h, w)
                sum = Add(m, frame) next = Tanh(sum) }>
            y = Neg(last) }""",
        [[(*lead, 4), (4, 4)] for lead in ((3, 2), (5, 1), (2, 0))],
    ),
    Case(
        "iree-explicit-broadcast",
        """g (float[a, 4, 4] x, float[b, 4, 4] z) => (float[?, 4, 4] y, float[?, 4, 4] p,
            float[?, 4, 4] e) { y = Add(x, z) p = MatMul(x, z) s = Shape(z) e = Expand(x, s) }""",
        [[(a, 4, 4), (b, 4, 4)] for a, b in ((3, 3), (1, 3), (2, 1), (1, 1), (1, 0))],
    ),
    Case(
        "iree-explicit-reshape",
        """g (float[a, b, 3, 8] x) => (float[?, 24] y) {
            s = Constant<value_ints=[-1, 24]>() r = Reshape(x, s) y = Relu(r) }""",
        [[(1, 1, 3, 8)], [(2, 5, 3, 8)], [(2, 0, 3, 8)]],
    ),
]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.workaround)


@each_case
def test_keeps_onnxruntimes_results(case):
    rewritten(case.model(), case.workaround, *case.feeds())


@each_case
def test_finds_nothing_in_its_own_result(case):
    once = apply(case.model(), case.workaround).model
    assert not apply(once, case.workaround).diagnostics


@each_case
def test_the_pipeline_leaves_nothing_to_report(case):
    result = apply(case.model(), "cleanup,iree")
    assert findings(result, Severity.ERROR) == findings(result, Severity.WARNING) == []


@each_case
def test_check_names_it_when_the_workaround_is_off(case):
    found = apply(case.model(), "check-iree{legalize=false}").diagnostics
    assert any(it.node and it.severity in (Severity.ERROR, Severity.WARNING) for it in found)


@needs_iree
@each_case
def test_is_right_in_iree(case):
    assert_right_in_iree(legalized(case.model()), case.model(), *case.feeds())


@needs_iree
@pytest.mark.skipif(not os.environ.get("CI"), reason="a second compile of every case is left to CI")
@each_case
def test_is_needed_by_the_version_that_was_measured(case):
    if not iree.TARGET.measured.version.startswith(iree_version()):
        pytest.skip("another IREE may have mended this")
    with pytest.raises((BackendError, AssertionError)):
        annotated = apply(case.model(), "annotate").model
        assert_right_in_iree(annotated, case.model(), *case.feeds()[:-1])


@needs_iree
@pytest.mark.parametrize("length", [3, 3000])
def test_halves_that_are_stored_as_numbers_reach_iree(length):
    bits = ",".join(map(str, noise(length).astype(np.float16).view(np.uint16)))
    model = parse(
        f"g (float16[n, {length}] x) => (float16[n, {length}] y)"
        f" <float16[{length}] bias = {{{bits}}}> {{ y = Add(x, bias) }}"
    )
    assert_right_in_iree(legalized(model), model, {"x": noise(2, length).astype(np.float16)})


def test_no_workaround_is_a_default():
    assert set(parse_pipeline("default").names()).isdisjoint(kind.name for kind in iree.PASSES)
