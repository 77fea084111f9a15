"""Operators that work on each element alone."""

from __future__ import annotations

import math
from collections.abc import Callable

from onnx_ir import DataType

from onnx_mend.passes.runnable.drafting import require
from onnx_mend.passes.runnable.foreign.aten.types import floating, promoted, scalar_type
from onnx_mend.passes.runnable.foreign.table import ForeignTable
from onnx_mend.passes.runnable.tensors import Tensor

TABLE = ForeignTable()
_BOOL = DataType.BOOL


def log1p(x: Tensor) -> Tensor:
    """Near 0, the quotient cancels the rounding of 1 + x."""
    shifted = 1 + x
    near = shifted.equals(1).choose(x, shifted.op("Log") * x / (shifted - 1))
    return (abs(x) < 0.5).choose(near, shifted.op("Log"))


def expm1(x: Tensor) -> Tensor:
    """Near 0, exp(x) - 1 would lose its digits."""
    half = (x / 2).op("Tanh")
    return (abs(x) < 0.5).choose(2 * half / (1 - half), x.op("Exp") - 1)


def _truncated(x: Tensor) -> Tensor:
    return (x < 0).choose(x.op("Ceil"), x.op("Floor"))


def _is_infinite(x: Tensor) -> Tensor:
    return abs(x).equals(math.inf)


def _atan2(y: Tensor, x: Tensor) -> Tensor:
    """1/x has the sign of a zero too."""
    is_left, is_below = ((it < 0) | (1 / it < 0) for it in (x, y))
    angle = y.equals(0).choose(y, (y / x).op("Atan"))
    return is_left.choose(angle + is_below.choose(-math.pi, y.like(math.pi)), angle)


def logaddexp(a: Tensor, b: Tensor) -> Tensor:
    """Equal operands may both be infinite."""
    gap = a.equals(b).choose(0, abs(a - b))
    return a.op("Max", b) + (-gap).op("Softplus")


def _remainder(a: Tensor, b: Tensor) -> Tensor:
    if not a.dtype.is_floating_point():
        return a.op("Mod", b)
    rest = a.op("Mod", b, fmod=1)
    return (rest.op("Sign") * b.op("Sign") < 0).choose(rest + b, rest)


def _floor_divide(a: Tensor, b: Tensor) -> Tensor:
    whole = (a - _remainder(a, b)) / b
    return whole.op("Round") if a.dtype.is_floating_point() else whole


def _rounding(round_floats: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: round_floats(x) if x.dtype.is_floating_point() else x


def _as(op_type: str) -> Callable[..., Tensor]:
    return lambda x, *others: x.op(op_type, *others)


def _bitwise(name: str) -> Callable[..., Tensor]:
    return lambda x, *others: x.op(name if x.dtype == _BOOL else f"Bitwise{name}", *others)


def _as_given(*operands: Tensor) -> list[Tensor]:
    return list(operands)


def _truths(*operands: Tensor) -> list[Tensor]:
    return [it.to(_BOOL) for it in operands]


def _add_unary(
    prepare: Callable[..., list[Tensor]], **formulas: Callable[[Tensor], Tensor]
) -> None:
    def add(name: str, formula: Callable[[Tensor], Tensor]) -> None:
        @TABLE.row(name)
        def build(x: Tensor) -> Tensor:
            return formula(*prepare(x))

    for item in formulas.items():
        add(*item)


def _add_binary(prepare: Callable[..., list[Tensor]], **formulas: Callable[..., Tensor]) -> None:
    def add(name: str, formula: Callable[..., Tensor]) -> None:
        @TABLE.row(name)
        def build(x: Tensor, other: Tensor) -> Tensor:
            return formula(*prepare(x, other))

    for item in formulas.items():
        add(*item)


_OF_FLOATS = "Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Log Reciprocal Sigmoid Sin Sinh"
_add_unary(
    floating,
    **{it.lower(): _as(it) for it in (*_OF_FLOATS.split(), "Sqrt", "Tan", "Tanh", "Selu")},
    rsqrt=lambda x: x.op("Sqrt").op("Reciprocal"),
    exp2=lambda x: x.like(2).op("Pow", x),
    log2=lambda x: x.op("Log") / math.log(2),
    log10=lambda x: x.op("Log") / math.log(10),
    log1p=log1p,
    expm1=expm1,
    erfc=lambda x: 1 - x.op("Erf"),
    sinc=lambda x: x.equals(0).choose(1, (x * math.pi).op("Sin") / (x * math.pi)),
    deg2rad=lambda x: x * (math.pi / 180),
    rad2deg=lambda x: x * (180 / math.pi),
    frac=lambda x: x - _truncated(x),
    silu=lambda x: x * x.op("Sigmoid"),
    mish=lambda x: x * x.op("Softplus").op("Tanh"),
    hardsigmoid=lambda x: x.op("HardSigmoid", alpha=1 / 6),
    hardswish=lambda x: x * x.op("HardSigmoid", alpha=1 / 6),
    log_sigmoid=lambda x: -(-x).op("Softplus"),
    isnan=_as("IsNaN"),
    isinf=_is_infinite,
    isfinite=lambda x: abs(x) < math.inf,
)
_add_unary(
    _as_given,
    **{it.lower(): _as(it) for it in ("Abs", "Neg", "Relu", "Sign")},
    **{it.lower(): _rounding(_as(it)) for it in ("Ceil", "Floor", "Round")},
    trunc=_rounding(_truncated),
    square=lambda x: x * x,
    relu6=lambda x: x.op("Clip", 0, 6),
    bitwise_not=_bitwise("Not"),
    logical_not=lambda x: ~x.to(_BOOL),
)
_add_binary(
    promoted,
    **{f"bitwise_{it.lower()}": _bitwise(it) for it in ("And", "Or", "Xor")},
    # The exporter takes the last underscore for the mark of an operator that works in place.
    **{f"__{it.lower()}_{end}": _bitwise(it) for it in ("And", "Or", "Xor") for end in ("", "_")},
    mul=lambda a, b: a & b if a.dtype == _BOOL else a * b,
    maximum=_as("Max"),
    minimum=_as("Min"),
    remainder=_remainder,
    fmod=lambda a, b: a.op("Mod", b, fmod=1),
    eq=Tensor.equals,
    ne=lambda a, b: ~a.equals(b),
    lt=_as("Less"),
    gt=_as("Greater"),
    le=_as("LessOrEqual"),
    ge=_as("GreaterOrEqual"),
)
_add_binary(
    floating,
    true_divide=_as("Div"),
    atan2=_atan2,
    logaddexp=logaddexp,
    hypot=lambda a, b: (a.precise().op("Pow", 2) + b.precise().op("Pow", 2)).op("Sqrt").to(a.dtype),
    xlogy=lambda a, b: (a.equals(0) & ~b.op("IsNaN")).choose(0, a * b.op("Log")),
)
_add_binary(_truths, logical_and=_as("And"), logical_or=_as("Or"), logical_xor=_as("Xor"))
_add_binary(_as_given, type_as=lambda x, other: x.to(other.dtype))


@TABLE.row()
def add(x: Tensor, other: Tensor, alpha: float = 1) -> Tensor:
    a, b = promoted(x, other)
    return a | b.scaled(alpha) if a.dtype == _BOOL else a + b.scaled(alpha)


@TABLE.row()
def sub(x: Tensor, other: Tensor, alpha: float = 1) -> Tensor:
    a, b = promoted(x, other)
    return a - b.scaled(alpha)


@TABLE.row()
def rsub(x: Tensor, other: Tensor, alpha: float = 1) -> Tensor:
    return sub(other, x, alpha)


@TABLE.row()
def div(x: Tensor, other: Tensor, rounding_mode: str | None) -> Tensor:
    require(rounding_mode in (None, "floor", "trunc"), f"it rounds by {rounding_mode!r}")
    a, b = promoted(x, other) if rounding_mode else floating(x, other)
    if rounding_mode == "floor":
        return _floor_divide(a, b)
    return _rounding(_truncated)(a / b) if rounding_mode else a / b


@TABLE.row("pow")
def _power(x: Tensor, exponent: Tensor) -> Tensor:
    base, exponent = promoted(x, exponent)
    return base.op("Pow", exponent)


@TABLE.row()
def addcmul(x: Tensor, tensor1: Tensor, tensor2: Tensor, value: float = 1) -> Tensor:
    x, a, b = promoted(x, tensor1, tensor2)
    return x + a.scaled(value) * b


@TABLE.row()
def addcdiv(x: Tensor, tensor1: Tensor, tensor2: Tensor, value: float = 1) -> Tensor:
    x, a, b = floating(x, tensor1, tensor2)
    return x + a.scaled(value) / b


@TABLE.row()
def lerp(x: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    return x + weight.to(x.dtype) * (end - x)


@TABLE.row()
def where(condition: Tensor, x: Tensor, other: Tensor) -> Tensor:
    return condition.to(_BOOL).choose(*promoted(x, other))


@TABLE.row()
def masked_fill(x: Tensor, mask: Tensor, value: Tensor) -> Tensor:
    return mask.to(_BOOL).choose(value.to(x.dtype), x)


@TABLE.row("clamp", "clip", "clamp_min", min="low", max="high")
def clamp(x: Tensor, low: Tensor | None, high: Tensor | None) -> Tensor:
    x = promoted(x, *filter(None, (low, high)))[0]
    for op_type, bound in (("Max", low), ("Min", high)):
        x = x.op(op_type, bound.to(x.dtype)) if bound else x
    return x


@TABLE.row(max="high")
def clamp_max(x: Tensor, high: Tensor) -> Tensor:
    return clamp(x, None, high)


@TABLE.row()
def hardtanh(x: Tensor, min_val: float = -1, max_val: float = 1) -> Tensor:
    return x.op("Clip", min_val, max_val)


@TABLE.row()
def logit(x: Tensor, eps: float | None) -> Tensor:
    x = x if eps is None else x.op("Clip", eps, 1 - eps)
    return (x / (1 - x)).op("Log")


@TABLE.row()
def nan_to_num(x: Tensor, nan: float | None, posinf: float | None, neginf: float | None) -> Tensor:
    if not x.dtype.is_floating_point():
        return x
    x = x.equals(math.inf).choose(float(x.dtype.max) if posinf is None else posinf, x)
    x = x.equals(-math.inf).choose(float(x.dtype.min) if neginf is None else neginf, x)
    return x.op("IsNaN").choose(nan or 0, x)


@TABLE.row()
def isclose(
    x: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    a, b = floating(x, other)
    gap = abs(a - b)
    close = a.equals(b) | ((gap < math.inf) & gap.op("LessOrEqual", atol + rtol * abs(b)))
    return close | (a.op("IsNaN") & b.op("IsNaN")) if equal_nan else close


@TABLE.row()
def gelu(x: Tensor, approximate: str = "none") -> Tensor:
    require(approximate in ("none", "tanh"), f"it approximates by {approximate!r}")
    if approximate == "none":
        return 0.5 * x * (1 + (x / math.sqrt(2)).op("Erf"))
    return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)).op("Tanh"))


@TABLE.row()
def softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    steep = x.scaled(beta)
    return (steep > threshold).choose(x, steep.op("Softplus").scaled(1 / beta))


@TABLE.row()
def leaky_relu(x: Tensor, negative_slope: float = 0.01) -> Tensor:
    return x.op("LeakyRelu", alpha=float(negative_slope))


@TABLE.row()
def elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    require(input_scale == 1, f"its input_scale is {input_scale}")
    return x.op("Elu", alpha=float(alpha)).scaled(scale)


@TABLE.row()
def celu(x: Tensor, alpha: float = 1) -> Tensor:
    return (x > 0).choose(x, alpha * expm1(x / alpha))


@TABLE.row()
def prelu(x: Tensor, weight: Tensor) -> Tensor:
    return x.op("PRelu", weight.along(1, x.rank))


@TABLE.row("threshold")
def _threshold(x: Tensor, threshold: float, value: float) -> Tensor:
    return x.op("LessOrEqual", threshold).choose(value, x)


@TABLE.row()
def hardshrink(x: Tensor, lambd: float = 0.5) -> Tensor:
    return x.op("Shrink", lambd=float(lambd))


@TABLE.row()
def softshrink(x: Tensor, lambd: float = 0.5) -> Tensor:
    return x.op("Shrink", lambd=float(lambd), bias=float(lambd))


@TABLE.row()
def glu(x: Tensor, dim: int = -1) -> Tensor:
    half = x.size(dim) / 2
    return x.cut(dim, 0, half) * x.cut(dim, half).op("Sigmoid")


@TABLE.row("dropout", "feature_dropout", "alpha_dropout")
def dropout(x: Tensor, p: float, train: bool) -> Tensor:
    require(not (train and p), "it is in training mode")
    return x


@TABLE.row("contiguous", "clone", "detach", "alias", "lift_fresh", "resolve_conj", "resolve_neg")
def _same(x: Tensor, _memory_format: object) -> Tensor:
    return x


@TABLE.row("to")
def _to(x: Tensor, dtype: int, _non_blocking: bool, _copy: bool, _memory_format: object) -> Tensor:
    return x.to(scalar_type(dtype, x.dtype))
