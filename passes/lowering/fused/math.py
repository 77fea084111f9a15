"""onnxruntime's fused activations, products and convolutions, as standard operators."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.passes.lowering.base import CONV_ATTRIBUTES, Outputs, lowering, operands
from onnx_mend.passes.lowering.formulas import formula

# The attributes, in order, that the parameters of a fused activation stand for.
_ACTIVATIONS = {
    **dict.fromkeys(["Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "HardSwish", "Clip"], ()),
    **dict.fromkeys(["LeakyRelu", "Elu", "ThresholdedRelu"], ("alpha",)),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
}


@lowering()
def gelu(node: ir.Node, rewriter: Rewriter) -> Outputs:
    return [formula(rewriter, "activations.gelu", rewriter.plus(*operands(node, 2)))]


@lowering()
def fast_gelu(node: ir.Node, rewriter: Rewriter) -> Outputs:
    return [formula(rewriter, "activations.tanh_gelu", rewriter.plus(*operands(node, 2)))]


@lowering(models="alpha")
def quick_gelu(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (x,) = operands(node, 1)
    return [
        formula(
            rewriter,
            "activations.quick_gelu",
            x,
            rewriter.number(attribute(node, "alpha", 1.702), x),
        )
    ]


@lowering()
def gemm_fast_gelu(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, weight, bias = operands(node, 3)
    return [
        formula(
            rewriter,
            "activations.tanh_gelu",
            rewriter.plus(rewriter.add("MatMul", x, weight), bias),
        )
    ]


@lowering()
def bias_split_gelu(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, bias = operands(node, 2)
    width = rewriter.dims(bias)[0]
    biased = rewriter.plus(x, bias)
    gate = formula(rewriter, "activations.gelu", rewriter.slice(biased, -1, width // 2, width))
    return [rewriter.add("Mul", rewriter.slice(biased, -1, 0, width // 2), gate)]


@lowering()
def bias_add(node: ir.Node, rewriter: Rewriter) -> Outputs:
    return [rewriter.plus(*operands(node, 3))]


@lowering(models="axis is_inner_broadcast")
def bias_softmax(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """Softmax over all axes from `axis` on. The rows of the bias repeat in blocks or in turn."""
    x, bias = operands(node, 2)
    shape, builder = rewriter.dims(x), rewriter.builder
    axis = attribute(node, "axis", 1) % len(shape)
    if attribute(node, "is_inner_broadcast") and rewriter.rank(bias) != len(shape):
        raise CannotRewrite("an inner broadcast of a bias of another rank is not covered")
    biased = rewriter.plus(x, bias)
    if axis == len(shape) - 1:
        return [rewriter.add("Softmax", biased, axis=-1)]
    rows = rewriter.add("Flatten", biased, axis=axis)
    return [builder.reshape(rewriter.add("Softmax", rows, axis=-1), shape)]


def _matmul_order(rank: int, transposed: bool, batch_second: bool) -> list[int]:
    order = list(range(rank))
    if batch_second and rank > 2:
        order = [*order[1:-1], 0, rank - 1]
    if transposed and rank > 1:
        order[-2:] = order[-1], order[-2]
    return order


@lowering(models="alpha transA transB transBatchA transBatchB")
def fused_matmul(node: ir.Node, rewriter: Rewriter) -> Outputs:
    factors = operands(node, 2)
    flags = [(attribute(node, f"trans{n}"), attribute(node, f"transBatch{n}")) for n in "AB"]
    orders = [
        _matmul_order(rewriter.rank(factor), *flag) if any(flag) else []
        for factor, flag in zip(factors, flags)
    ]
    alpha = attribute(node, "alpha", 1.0)
    scale = None if alpha == 1.0 else rewriter.number(alpha, factors[0])
    for index, order in enumerate(orders):
        if order != sorted(order):
            factors[index] = rewriter.add("Transpose", factors[index], perm=order)
    product = rewriter.add("MatMul", *factors)
    return [product if scale is None else rewriter.add("Mul", product, scale)]


def _activation_of(node: ir.Node) -> str | None:
    name: str | None = attribute(node, "activation") or None
    if name is not None and name not in _ACTIVATIONS:
        raise CannotRewrite(f"the activation {name!r} is not covered")
    return name


def _plain_attributes(node: ir.Node) -> dict[str, ir.Attr]:
    return {name: a for name, a in node.attributes.items() if not name.startswith("activation")}


@lowering(models=f"{CONV_ATTRIBUTES} activation activation_params")
def fused_conv(node: ir.Node, rewriter: Rewriter) -> Outputs:
    *inputs, residual = operands(node, 4)
    activation, parameters = _activation_of(node), attribute(node, "activation_params", ())
    bounds = [rewriter.number(p, inputs[0]) for p in parameters] if activation == "Clip" else []
    convolved = rewriter.add("Conv", *filter(None, inputs), **_plain_attributes(node))
    result = rewriter.plus(convolved, residual)
    if activation is None:
        return [result]
    attributes = dict(zip(_ACTIVATIONS[activation], parameters))
    return [rewriter.add(activation, result, *bounds, **attributes)]


@lowering(
    models="alpha beta transA transB activation activation_alpha activation_beta activation_gamma"
)
def fused_gemm(node: ir.Node, rewriter: Rewriter) -> Outputs:
    inputs, activation = operands(node, 3), _activation_of(node)
    result = rewriter.add("Gemm", *filter(None, inputs), **_plain_attributes(node))
    if activation is None:
        return [result]
    given = {name: attribute(node, f"activation_{name}") for name in _ACTIVATIONS[activation]}
    return [rewriter.add(activation, result, **{k: v for k, v in given.items() if v is not None})]


@lowering(models="upper")
def trilu(node: ir.Node, rewriter: Rewriter) -> Outputs:
    inputs = filter(None, operands(node, 2))
    return [rewriter.add("Trilu", *inputs, upper=attribute(node, "upper", 1))]
