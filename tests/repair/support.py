"""Helpers for the tests of the repair stage."""

import re
import shlex

import numpy as np
import pytest

import onnx_mend
from tests.support import noise, parse, run
from tests.text.runner import OFFERED_FLAGS


def repaired(model, shapes=None, **options):
    """The result of a repair without verification, so that the test alone judges it."""
    return onnx_mend.repair(model, input_shapes=shapes, verify=False, **options)


def refusal(model, shapes=None, **options):
    """The first error of a repair that must be refused. The flags that it offers must work."""
    with pytest.raises(onnx_mend.RepairError) as raised:
        repaired(model, shapes, **options)
    error = next(found for found in raised.value.result.diagnostics if found.severity == "error")
    for flags in OFFERED_FLAGS.findall(error.hint or ""):
        flag, *values = (word for at, word in enumerate(shlex.split(flags)) if at % 2 or not at)
        if flag == "--assume":
            repaired(model, shapes, **options | {"assume": values})
        else:
            pairs = (value.rpartition(":") for value in values)
            asked = {name: shape.split(",") for name, _, shape in pairs}
            if flag == "--output-shape":
                repaired(model, shapes, **options | {"output_shapes": asked})
            else:
                repaired(model, asked, **options | {"dynamic_axes": None, "sample": None})
    for axes in re.findall(r"--set '?[^ ]*:((?:\d+=EXPRESSION,?)+)", error.hint or ""):
        sizes = {int(axis): 4 for axis in re.findall(r"\d+", axes)}
        result = repaired(model, shapes, **options | {"overrides": {error.node: sizes}}, force=True)
        assert error not in result.errors
    return error


def findings(result, code):
    return [found for found in result.diagnostics if found.code == code]


def limits(result):
    return [str(limit) for limit in result.limits]


def assert_computes(result, expected, *shapes):
    """At each shape of the input `x`, the first output equals `expected(x)`."""
    for shape in shapes:
        x = noise(*shape)
        actual, wanted = run(result.model, x=x)[0], np.asarray(expected(x))
        assert actual.shape == wanted.shape
        np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-5)


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def nearest(x, height, width):
    """Resize with asymmetric coordinates, rounded down."""
    rows, columns = (np.arange(n) * old // n for n, old in zip((height, width), x.shape[2:]))
    return x[:, :, rows][:, :, :, columns]


NEAREST = '<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">'

SEQUENCE = {"x": ["batch", "seq", 4]}
SEQUENCES = [(1, 6, 4), (3, 5, 4), (2, 9, 4)]
IMAGE = {"x": ["batch", 2, "height", "width"]}
IMAGES = [(1, 2, 8, 8), (3, 2, 12, 4), (2, 2, 4, 16)]


def sequence_model(body, batch=1, opset=18, **constants):
    return parse(f"g (float[{batch},6,4] x) => (float[?] y) {{ {body} }}", opset, **constants)


def image_model(body, **constants):
    return parse(f"g (float[1,2,8,8] x) => (float[?] y) {{ {body} }}", **constants)
