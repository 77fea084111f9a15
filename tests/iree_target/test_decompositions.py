"""The decompositions of standard and quantised operators, against onnxruntime."""

import numpy as np
import pytest

from onnx_mend.ir_utils.diagnostics import Severity
from tests.iree_target.helpers import apply, findings
from tests.iree_target.operator_cases import CASES, model_of
from tests.support import run


@pytest.mark.parametrize("name", CASES)
def test_keeps_onnxruntimes_results(name):
    result = apply(model_of(name), "cleanup,iree")
    assert not findings(result, Severity.ERROR)
    for feeds in CASES[name][0][1]:
        (actual,), (expected,) = run(result.model, **feeds), run(model_of(name), **feeds)
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4, strict=True)
