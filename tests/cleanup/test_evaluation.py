"""The evaluator gives onnxruntime's result, or declines."""

import ml_dtypes
import numpy as np
import onnx_ir as ir
import pytest

from onnx_mend.ir_utils.evaluation.evaluator import REFERENCE_OPERATORS, evaluate_node
from onnx_mend.ir_utils.evaluation.kernels import KERNELS
from tests.support import assert_close, noise, run

X = noise(2, 3, 4)
MATRIX = noise(3, 3, seed=1)
INTS = np.array([[7, -7, 0], [-8, 9, 5]])
FLAGS = np.array([True, False, True])
INT64 = np.iinfo(np.int64)


def f32(*content):
    return np.array(content, np.float32).squeeze()


def case(op_type, *inputs, opset=18, outputs=1, **attributes):
    arrays = [None if item is None else np.asarray(item) for item in inputs]
    values = [
        None if array is None else ir.val(f"in{index}", const_value=ir.tensor(array))
        for index, array in enumerate(arrays)
    ]
    node = ir.node(op_type, values, attributes, num_outputs=outputs)
    return pytest.param(node, arrays, opset, id=f"{op_type}-{opset}")


UNARY = "Atan Ceil Cos Erf Exp Floor IsNaN Reciprocal Round Sigmoid Sin Tan Tanh Abs Neg Relu Sign"
BINARY = "Add Sub Mul Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min"
REDUCTIONS = "ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum"
AGREE = [
    *(case(name, X) for name in [*UNARY.split(), "Identity", "Size", "Transpose", "Flatten"]),
    *(case(name, np.abs(X)) for name in ("Log", "Sqrt")),
    *(case(name, X, X[0, 0]) for name in [*BINARY.split(), "Sum"]),
    *(case(name, INTS, [2, -2, 3]) for name in [*BINARY.split(), "Mod"]),
    *(case(name, FLAGS, FLAGS[:, None]) for name in ("And", "Or", "Xor", "Equal")),
    *(case(name, X, [-1], keepdims=0) for name in REDUCTIONS.split()),
    *(case(name, INTS.astype(np.int32), opset=11, axes=[1]) for name in REDUCTIONS.split()),
    case("ReduceSum", X, noop_with_empty_axes=1),
    case("Round", f32(0.5, 1.5, -2.5)),
    case("Not", FLAGS),
    case("Mod", INTS, [2, -2, 3], fmod=1),
    case("Pow", np.abs(X), f32(0.5)),
    case("Pow", INTS, 3),
    case("MatMul", MATRIX, X),
    case("Cast", f32(1.9, -1.9, 0), to=7),
    case("Cast", INTS, to=9),
    case("Cast", X, to=10),
    case("CastLike", INTS, X),
    case("Clip", X, None, f32(0.5)),
    case("Clip", X, opset=7, min=-0.5, max=0.5),
    case("Concat", X, X, axis=-2),
    case("ConstantOfShape", [2, 0]),
    case("ConstantOfShape", [2], value=ir.tensor(np.array([3]))),
    case("Expand", X, [2, 1, 1, 4]),
    case("Flatten", X, axis=-1),
    case("Gather", X, [[-1, 0]], axis=1),
    case("Gather", [4, 5], 1),
    case("NonZero", INTS),
    case("Range", 10, -3, -4),
    case("Range", f32(0), f32(1), f32(0.3)),
    case("Reshape", X, [0, -1, 2]),
    case("Reshape", X[:0], [3, 0], allowzero=1),
    case("Shape", X, start=-2),
    case("Slice", X, [1, -9], [INT64.max, 2], [-1, 1]),
    case("Slice", X, [-1], [INT64.min], [2], [-2]),
    case("Slice", X, [-9], [-9], [2], [-1]),
    case("Slice", X, opset=9, starts=[1], ends=[3], axes=[1]),
    case("Split", X, outputs=2, axis=1, num_outputs=2),
    case("Split", X, [1, 3], outputs=2, axis=-1),
    case("Squeeze", X[:1, :1]),
    case("Squeeze", X[:1, :1], opset=11, axes=[1]),
    case("Unsqueeze", X, [-1, 0]),
    case("Tile", INTS, [2, 3]),
    case("Transpose", X, perm=[1, 2, 0]),
    case("Where", FLAGS, INTS, 1),
    case("ArgMax", X, axis=1, keepdims=0),
    case("ArgMin", X, opset=7),
    case("CumSum", INTS, 1, reverse=1, exclusive=1),
    case("Einsum", MATRIX, X, equation="ij,bjk->bik"),
    case("EyeLike", MATRIX, k=1),
    case("GatherElements", INTS, [[-1, 0], [1, 1]], axis=1),
    case("GatherND", X, [[1, 2], [0, -1]]),
    case("Gemm", MATRIX, MATRIX, MATRIX[0], transB=1, alpha=0.5),
    case("LogSoftmax", X, axis=1),
    case("Softmax", X, opset=13),
    case("Pad", INTS, [1, 0, 0, 2], 4),
    case("ScatterElements", INTS, [[1, 0]], [[3, 4]]),
    case("ScatterND", INTS, [[1, 0]], [3]),
    case("Trilu", MATRIX, 1, upper=0),
]
DECLINE = [
    case("Div", 7, 0),
    case("Mod", 7, 0),
    case("Div", INT64.min, -1),
    case("Softmax", X, opset=11),
    case("Cast", f32(np.nan), to=7),
    case("Cast", f32(2.0**63), to=7),
    case("Cast", X, to=8),
    case("Identity", np.array([b"text"], object)),
    case("Add", X, X.astype(np.float64)),
    case("Neg", X.astype(ml_dtypes.bfloat16)),
    case("Gather", X, 2),
    case("GatherElements", INTS, [[5]]),
    case("Reshape", X, [5, -1]),
    case("Reshape", X, [-2, 4]),
    case("Expand", X, [-1, 3, 4]),
    case("Slice", X, [3], [INT64.max], [2], [-1]),
    case("Range", 0, 5, 0),
    case("Bernoulli", np.abs(X)),
    case("RandomUniformLike", X),
    case("DequantizeLinear", INTS.astype(np.int8), f32(0.5)),
    case("Loop", 10**12, True),
]


@pytest.mark.parametrize(("node", "arrays", "opset"), AGREE)
def test_equals_onnxruntime(node, arrays, opset):
    constants = [value for value in node.inputs if value is not None]
    graph = ir.Graph(
        [], node.outputs, nodes=[node], initializers=constants, opset_imports={"": opset}, name="g"
    )
    expected = run(ir.Model(graph, ir_version=10))
    for actual, wanted in zip(evaluate_node(node, arrays, opset), expected, strict=True):
        assert_close(actual, wanted, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("node", "arrays", "opset"), DECLINE)
def test_declines(node, arrays, opset):
    assert evaluate_node(node, arrays, opset) is None


def test_every_operator_is_compared_with_onnxruntime():
    assert {item.values[0].op_type for item in AGREE} == {*KERNELS, *REFERENCE_OPERATORS}


def test_a_custom_operator_with_a_standard_name_is_declined():
    node = ir.node("Neg", [ir.val("x")], domain="custom")
    assert evaluate_node(node, [X], 18) is None


def test_an_input_that_is_not_known_is_not_taken_as_left_out():
    node = ir.node("Clip", [ir.val("x"), ir.val("low")])
    assert evaluate_node(node, [X, None], 18) is None
