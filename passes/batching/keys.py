"""How the tables name operators: "Conv", or with its domain, "com.microsoft.Attention"."""

from __future__ import annotations

import onnx_ir as ir

MS = "com.microsoft."
ML = "ai.onnx.ml."


def names(operators: str, domain: str = "") -> list[str]:
    """The keys of the operators that a text lists."""
    return [domain + name for name in operators.split()]


def key_of(node: ir.Node) -> str:
    """The node's operator as the tables name it."""
    return f"{node.domain}.{node.op_type}" if node.domain else node.op_type


# The standard operators that treat each element by itself.
UNARY = names(
    "Abs Acos Acosh Asin Asinh Atan Atanh Bernoulli BitCast BitwiseNot Cast Ceil Celu Cos Cosh"
    " Dropout Elu Erf Exp Expm1 Floor Gelu HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu"
    " Log Log1p Mish Neg Not RandomNormalLike RandomUniformLike Reciprocal RegexFullMatch Relu"
    " Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh"
    " ThresholdedRelu Affine ScaledTanh ParametricSoftplus"
)
BROADCASTING = names(
    "Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less"
    " LessOrEqual Max Mean Min Mod Mul Or Pow StringConcat Sub Sum Where Xor"
)
