"""The library inside another program."""

import copy
import functools
import gc
import logging
import pickle

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import onnx_mend
from onnx_mend.ir_utils.files import to_proto
from tests.support import FIXTURES, noise, parse, run


def through_pickle(thing):
    return pickle.loads(pickle.dumps(thing))


def deep(length=600):
    """Deeper than pickle can recurse, with a weight that is folded and one that stays on disk."""
    body = " ".join(f"x{n + 1} = Tanh(x{n})" for n in range(length))
    return parse(
        f"g (float[n,96] x0) => (float[n,96] y) {{ {body} t = Neg(v) a = MatMul(x{length}, w) "
        "y = MatMul(a, t) }",
        w=noise(96, 96),
        v=noise(96, 96, seed=1),
    )


def test_a_result_pickles_with_its_weights(tmp_path):
    onnx.save(to_proto(deep()), tmp_path / "m.onnx", save_as_external_data=True, location="w")
    result = onnx_mend.repair(tmp_path / "m.onnx", verify=False)
    pickled = pickle.dumps(result)
    (tmp_path / "w").unlink()
    back = pickle.loads(pickled)
    assert (back.diagnostics, back.after) == (result.diagnostics, result.after)
    back.save(tmp_path / "o.onnx")
    assert (tmp_path / "o.onnx.data").exists()
    x = noise(2, 96)
    np.testing.assert_allclose(run(onnx.load(tmp_path / "o.onnx"), x0=x), run(deep(), x0=x), 1e-5)
    assert copy.copy(result).model is result.model


def test_limits_and_checks_pickle():
    shapes = {"*": ["batch", "seq"]}
    result = onnx_mend.repair(FIXTURES / "frozen/bert-static.onnx", input_shapes=shapes)
    back = through_pickle(result)
    assert back.verified
    assert (back.limits, back.checks) == (result.limits, result.checks)


class Failing(onnx_mend.Pass):
    name = "failing"

    def run(self, model, context):
        raise ValueError("no")


@pytest.mark.parametrize(
    ("model", "options", "kind"),
    [
        ("missing.onnx", {}, onnx_mend.ModelError),
        (deep(1), {"opset": -1}, onnx_mend.UsageError),
        (deep(1), {"extra_passes": [Failing()]}, onnx_mend.PassError),
        (deep(1), {"input_shapes": {"x0": ["n", "width"]}}, onnx_mend.RepairError),
    ],
)
def test_errors_pickle(model, options, kind):
    with pytest.raises(kind) as raised:
        onnx_mend.repair(model, **options)
    back = through_pickle(raised.value)
    assert (type(back), str(back)) == (kind, str(raised.value))


def test_the_collector_and_the_loggers_are_left_alone_meanwhile(monkeypatch, tmp_path):
    seen = set()

    def watched(convert, model):
        seen.add((gc.isenabled(), logging.getLogger(ir.serde.__name__).disabled))
        return convert(model)

    for name in ("serialize_model", "deserialize_model"):
        monkeypatch.setattr(ir.serde, name, functools.partial(watched, getattr(ir.serde, name)))
    onnx_mend.repair(deep(1), verify=False).save(tmp_path / "o.onnx")
    assert seen == {(True, False)}
