"""Matrix products."""

from __future__ import annotations

import functools
import string
from collections.abc import Sequence

from onnx_mend.passes.batching.call import RULES, Call, rule
from onnx_mend.passes.batching.keys import MS, names
from onnx_mend.passes.batching.moves import align, nearest_layout, to_layout
from onnx_mend.passes.batching.operand import STACKED, NoBatchedForm, Operand
from onnx_mend.passes.batching.rules.along_axes import along

# For each product: the input that is its right factor, and those that quantise its left factor.
_MATMULS: dict[str, tuple[int, tuple[int, ...]]] = {
    **dict.fromkeys(["MatMul", *names("FusedMatMul TransposeMatMul MatMulInteger16", MS)], (1, ())),
    **dict.fromkeys(names("DynamicQuantizeMatMul GemmFastGelu FusedMatMulActivation", MS), (1, ())),
    "MatMulInteger": (1, (2,)),
    "QLinearMatMul": (3, (1, 2, 6, 7)),
    MS + "MatMulIntegerToFloat": (1, (2, 4)),
}
# For each Gemm: the input that is added.
_GEMMS = {"Gemm": 2, MS + "FusedGemm": 2, MS + "GemmFloat8": 2, MS + "QGemm": 6}


def _matmul(call: Call, right: int, scales: Sequence[int]) -> Sequence[Operand]:
    call.only(0, right)
    a, b = call[0], call[right]
    if any(x is not None and x.shape not in ((), (1,)) for x in map(call.get, scales)):
        raise NoBatchedForm("it has a scale for each line of its left factor")
    if call.attribute("transBatchA") or call.attribute("transBatchB"):
        raise NoBatchedForm("it transposes its batch axes")
    if min(a.rank, b.rank) < 2:
        return _with_vector(call, right)
    rank, is_turned = len(call.shape), call.attribute("transA")
    if not b.is_batched and not is_turned and (b.rank == 2 or a.axis == a.rank - 2):
        a = _off_last_axis(call, a)
        layout = (
            a.layout if a.layout is None or a.axis is None else a.layout.at(a.axis + rank - a.rank)
        )
        return call.run(layout, {0: a.value})
    is_plain = call.node.op_type == "MatMul"
    if is_plain and not a.is_batched and b.layout is not None and b.axis == b.rank - 1:
        return call.run(b.layout.at(rank - 1))
    others = (x for index, x in enumerate(call.inputs) if x is not None and index not in (0, right))
    if b.is_batched and any(x.rank > 1 for x in others):
        raise NoBatchedForm("its scales have batch axes")
    (a, b), layout = align(call.emit, [a, b], call.shape, range(rank - 2))
    return call.run(layout, {0: a.value, right: b.value})


def _off_last_axis(call: Call, x: Operand) -> Operand:
    if x.axis == x.rank - 1 and x.rank > 1:
        return to_layout(call.emit, x, nearest_layout(x, x.rank - 2))
    return along(call, x, [x.rank - 1])[0]


def _with_vector(call: Call, right: int) -> Sequence[Operand]:
    a, b = call[0], call[right]
    # A vector is never transposed, and the matrix of all rows' vectors must not be either.
    if not b.is_batched and b.rank <= 2 and (a.rank == 1 or not call.attribute("transA")):
        a = _off_last_axis(call, a)
        return call.run(a.layout, {0: a.value}, transA=None)
    if call.node.op_type != "MatMul":
        raise NoBatchedForm("a factor is a vector")
    rows = call.derive_with_axes("Unsqueeze", a, 0) if a.rank == 1 else a
    columns = call.derive_with_axes("Unsqueeze", b, 1) if b.rank == 1 else b
    product = call.derive("MatMul", rows, columns)
    added = [product.rank - 2] * (a.rank == 1) + [product.rank - 1] * (b.rank == 1)
    return [call.derive_with_axes("Squeeze", product, *added)]


@rule(*names("MatMulNBits MatMulBnb4 MatMulFpQ4", MS))
def _by_packed_weight(call: Call) -> Sequence[Operand]:
    call.only(0)
    x = _off_last_axis(call, call[0])
    return call.run(x.layout, {0: x.value})


def _gemm(call: Call, added: int) -> Sequence[Operand]:
    a, bias = call[0], call.get(added)
    is_one_line = bias is None or bias.rank < 2 or bias.shape[0] == 1
    others = [index for index in range(len(call.inputs)) if index]
    if not call.is_batched(*others) and is_one_line:
        a = to_layout(call.emit, a, nearest_layout(a, 1 if call.attribute("transA") else 0))
        assert a.layout is not None
        return call.run(a.layout.at(0), {0: a.value})
    if call.node.op_type != "Gemm":
        raise NoBatchedForm("more than its left factor differs from row to row")
    factors = [
        call.derive("Transpose", call[index], perm=[1, 0]) if call.attribute(name) else call[index]
        for index, name in enumerate(("transA", "transB"))
    ]
    product = _scaled(call, call.derive("MatMul", *factors), "alpha")
    if bias is None or call.attribute("beta") == 0:
        return [product]
    return [call.derive("Add", product, _scaled(call, bias, "beta"))]


def _scaled(call: Call, x: Operand, name: str) -> Operand:
    factor, dtype = call.attribute(name, 1.0), x.fact.dtype
    if factor == 1:
        return x
    if dtype is None or not dtype.is_floating_point():
        raise NoBatchedForm(f"it has an {name} and is not known to be in floating point")
    return call.derive("Mul", x, call.constant(factor, dtype.numpy()))


for _key, (_right, _scales) in _MATMULS.items():
    RULES[_key] = functools.partial(_matmul, right=_right, scales=_scales)
RULES.update({key: functools.partial(_gemm, added=index) for key, index in _GEMMS.items()})


@rule("Einsum")
def _einsum(call: Call) -> Sequence[Operand]:
    equation = call.attribute("equation").replace(" ", "")
    left, arrow, result = equation.partition("->")
    terms = left.split(",")
    if not arrow:
        once = sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1)
        result = "..." * ("..." in left) + "".join(once)
    if (letter := _shared_letter(call, terms, result)) is not None:
        layout = next(x.layout for x in call.inputs if x is not None and x.layout is not None)
        return call.run(layout.at(result.index(letter)))
    new = next((letter for letter in string.ascii_letters if letter not in equation), None)
    if new is None:
        raise NoBatchedForm("its equation uses every letter")
    inputs = {index: call.stacked(index) for index in range(len(terms)) if call.is_batched(index)}
    terms = [new * (index in inputs) + term for index, term in enumerate(terms)]
    return call.run(STACKED, inputs, equation=f"{','.join(terms)}->{new}{result}")


def _shared_letter(call: Call, terms: Sequence[str], result: str) -> str | None:
    """The subscript in which all batched operands have the batch alike, and no other has at all."""
    if any("." in term for term in terms):
        return None
    operands = [(call[index], term) for index, term in enumerate(terms)]
    places = {
        None if x.axis is None else (term[x.axis], x.shape[x.axis], x.layout.outer)
        for x, term in operands
        if x.layout is not None
    }
    place = places.pop()
    if places or place is None or place[0] not in result:
        return None
    return place[0] if all(term.count(place[0]) == x.is_batched for x, term in operands) else None
