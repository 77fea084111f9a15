"""The guard that makes a model fail outside its limits outlives every later pass."""

import numpy as np
import onnxruntime
import pytest

import onnx_mend
from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.rewriting.limit_guard import guard_limits
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from tests.support import noise, parse, run

N = dims.symbol("n")
OUTPUTS = {
    "data": ("float[n,4]", "y = Relu(x)"),
    "a copy": ("float[n,4]", "y = Identity(x)"),
    "a shape": ("int64[2]", "y = Shape(x)"),
    "a static dim": ("int64[1]", "y = Shape<start=1>(x)"),
    "a constant": ("float", "k = Constant<value = float {2}>() y = Neg(k)"),
    "flags": ("bool[n,4]", "y = IsNaN(x)"),
    "int16": ("int16[n,4]", "y = Cast<to=5>(x)"),
}


def optimised(model, x):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize(
    ("limit", "outside"),
    [((N, "<=", 6), 7), ((N, ">=", 4), 3), ((N % 2, "==", 0), 5), ((N, "==", 6), 1)],
    ids=["most", "least", "even", "equal"],
)
def test_the_guard_stays(output, limit, outside):
    declared, body = OUTPUTS[output]
    model = parse(f"g (float[n,4] x) => ({declared} y) {{ {body} }}")
    (wanted,) = run(model, x=noise(6, 4))
    left, relation, right = limit
    rewriter = Rewriter(model, onnx_mend.ShapeAnalysis(model).run())
    guard_limits(rewriter, [onnx_mend.Limit(left=left, relation=relation, right=right)])
    rewriter.finish()
    result = onnx_mend.run_passes(model, "cleanup,annotate,default").to_proto()
    for evaluate in (run, optimised):
        np.testing.assert_array_equal(evaluate(result, x=noise(6, 4))[0], wanted)
        with pytest.raises(Exception, match="needs n "):
            evaluate(result, x=noise(outside, 4))
