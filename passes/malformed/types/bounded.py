"""The nodes whose results are small, however large their operands are."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import constant_tensor, is_standard

_BOUNDED = {"Softmax", "Hardmax", "Sigmoid", "HardSigmoid", "Tanh", "Softsign", "Erf", "Sign"}
_BOUNDED |= {"Sin", "Cos", "Atan", "LpNormalization", "SimplifiedLayerNormalization"}
_BOUNDED |= {f"{kind}Normalization" for kind in ("Layer", "RMS", "Instance", "Group")}


def is_bounded(node: ir.Node) -> bool:
    """A squashing function or a normalisation, also one that is spelt out as `x / rms(x)`."""
    if not is_standard(node, "Div", "Mul") or len(node.inputs) != 2:
        return not node.domain and node.op_type in _BOUNDED
    first, second = node.inputs
    if node.op_type == "Div":
        return _is_norm(second, first)
    return _is_norm(_inverted(second), first) or _is_norm(_inverted(first), second)


def _is_norm(value: ir.Value | None, of: ir.Value | None) -> bool:
    value = _without_epsilon(value)
    if (data := _behind(value, "ReduceL2")) is None:
        squares = _behind(_without_epsilon(_behind(value, "Sqrt")), "ReduceMean", "ReduceSum")
        data = _squared(squares)
    return data is not None and data is of


def _behind(value: ir.Value | None, *op_types: str) -> ir.Value | None:
    """The first operand, if one of these operators computes the value."""
    node = value.producer() if value else None
    return node.inputs[0] if node and is_standard(node, *op_types) else None


def _operands(value: ir.Value | None, *op_types: str) -> tuple[ir.Value | None, ir.Value | None]:
    node = value.producer() if value else None
    is_found = node and is_standard(node, *op_types) and len(node.inputs) == 2
    return (node.inputs[0], node.inputs[1]) if node and is_found else (None, None)


def _number(value: ir.Value | None) -> float:
    tensor = constant_tensor(value)
    is_number = tensor is not None and tensor.size == 1 and tensor.dtype.is_floating_point()
    return float(tensor.numpy().item()) if tensor is not None and is_number else float("nan")


def _without_epsilon(value: ir.Value | None) -> ir.Value | None:
    data, epsilon = _operands(value, "Add", "Max", "Clip")
    return data if _number(epsilon) >= 0 else value


def _inverted(value: ir.Value | None) -> ir.Value | None:
    one, divisor = _operands(value, "Div")
    return divisor if _number(one) == 1 else _behind(value, "Reciprocal")


def _squared(value: ir.Value | None) -> ir.Value | None:
    base, exponent = _operands(value, "Pow")
    first, second = _operands(value, "Mul")
    return base if _number(exponent) == 2 else first if first is second else None
