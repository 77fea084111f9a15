"""Sources in numpy, each with a function that exports it at fixed sizes."""

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from tests.support import assert_close, noise, parse, run


class Pair(NamedTuple):
    source: object
    exporter: object

    def at(self, n):
        return self.exporter(noise(1, 2, n))


def exported(x, body, **constants):
    text = f"g (float[{','.join(map(str, x.shape))}] x) => (float[?,?,?] y) {{ {body} }}"
    return ir.to_proto(parse(text, **{k: np.asarray(v) for k, v in constants.items()}))


def _twelfths(x):
    kernel = x.shape[2] // 12 + 1
    count = x.shape[2] // kernel
    return x[..., : count * kernel].reshape(*x.shape[:2], count, kernel).mean(3)


TWELFTHS = Pair(
    _twelfths,
    lambda x: exported(
        x,
        "[pool] y = AveragePool <kernel_shape=[{0}], strides=[{0}]> (x)".format(
            x.shape[2] // 12 + 1
        ),
    ),
)


def _padded(x):
    if not (rest := -x.shape[2] % 6):
        return exported(x, "y = Softmax <axis=2> (x)")
    return exported(x, "[pad] p = Pad(x, pads) y = Softmax <axis=2> (p)", pads=[0] * 5 + [rest])


def _softmax(x):
    return np.exp(x) / np.exp(x).sum(2, keepdims=True)


PADDED = Pair(lambda x: _softmax(np.pad(x, [(0, 0), (0, 0), (0, -x.shape[2] % 6)])), _padded)

BRANCHED = Pair(
    lambda x: np.tanh(x) if x.shape[2] > 100 else np.abs(x),
    lambda x: exported(x, "y = Tanh(x)" if x.shape[2] > 100 else "y = Abs(x)"),
)

PENALTY = Pair(
    lambda x: x * np.float32((x.shape[2] + 5) ** 0.6),
    lambda x: exported(x, "[scale] y = Mul(x, k)", k=np.float32((x.shape[2] + 5) ** 0.6)),
)

SHARE = Pair(
    lambda x: x[..., : int(0.7 * x.shape[2])],
    lambda x: exported(x, "y = Slice(x, s, e, a)", s=[0], e=[int(0.7 * x.shape[2])], a=[2]),
)

AXES = {"x": {2: "n"}}


def assert_equals_source(result, source, lengths):
    for n in lengths:
        x = noise(1, 2, n, seed=n)
        assert_close(run(result.to_proto(), x=x)[0], source(x))
