"""ATen nodes as PyTorch exports them, against what `benchmarks/aten_cases.py` recorded."""

import numpy as np
import onnx
import pytest

import onnx_mend
from tests.support import FIXTURES, run

RECORD = np.load(FIXTURES / "foreign" / "aten.npz")
EXPRESSIONS = [it.removeprefix("inputs ") for it in RECORD.files if it.startswith("inputs ")]


def assert_equals_pytorch(result, text):
    proto = result.to_proto()
    onnx.checker.check_model(proto)
    assert {it.domain for it in proto.graph.node} <= {""}, result.diagnostics[-1]
    for size in (0, 1):
        feeds = {it.name: RECORD[f"input {size} {it.name}"] for it in proto.graph.input}
        for index, actual in enumerate(run(proto, **feeds)):
            wanted = RECORD[f"output {size} {index} {text}"]
            np.testing.assert_allclose(actual, wanted, 2e-4, 2e-5, strict=True)


@pytest.mark.parametrize("spelling", ["inputs", "attributes"])
@pytest.mark.parametrize("text", EXPRESSIONS)
def test_each_expression_gives_what_pytorch_gives(text, spelling):
    model = onnx.ModelProto.FromString(RECORD[f"{spelling} {text}"].tobytes())
    assert_equals_pytorch(onnx_mend.repair(model, verify=False), text)
