"""Checks a model against a contract."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import onnx_ir as ir

from onnx_mend.contracts.behaviour import REPAIR_HINT, check_behaviour
from onnx_mend.contracts.binding import bind
from onnx_mend.contracts.formats import Contract, Shape
from onnx_mend.contracts.interface import declared_shapes
from onnx_mend.ir_utils.diagnostics import Diagnostic, Severity
from onnx_mend.ir_utils.dims.text import parse_dim
from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.verification import VerifyOptions

_LAST_HINT = "the repair cannot give this: change the contract's entry, or make it null"


def check_contract(
    model: ir.Model,
    contract: Contract,
    options: VerifyOptions | None = None,
    *,
    is_repaired: bool = False,
) -> list[Diagnostic]:
    """An error for each breach, and a note or a warning on what running the model showed.

    The model is not changed. Raises UsageError if the contract names what the model lacks.
    """
    bound = bind(contract, model)
    found = [*declared_breaches(model, bound), *check_behaviour(model, bound, options)]
    if is_repaired:
        found = [replace(it, hint=_LAST_HINT) if it.hint == REPAIR_HINT else it for it in found]
    return found


def declared_breaches(model: ir.Model, bound: Contract) -> Iterator[Diagnostic]:
    """The breaches of a bound contract that the declared shapes show."""
    for dim in bound.manifest:
        yield _error("contract-no-axis", f"no input has an axis for {' or '.join(dim.names)}", None)
    for wanted, values in (
        (bound.inputs, model.graph.inputs),
        (bound.outputs, model.graph.outputs),
    ):
        declared = declared_shapes(values)
        for name, shape in wanted.items():
            yield from _compare_shapes(name, declared[name], shape) if shape is not None else ()


def _compare_shapes(name: str, declared: Shape | None, wanted: Shape) -> Iterator[Diagnostic]:
    if declared is None or len(declared) != len(wanted):
        rank = "an unknown rank" if declared is None else f"{len(declared)} axes"
        yield _error("contract-rank", f"{name} has {rank}; the contract has {len(wanted)}", None)
        return
    for axis, (actual, dim) in enumerate(zip(declared, wanted)):
        if dim is None or same_dim(actual, dim):
            continue
        if isinstance(actual, int):
            state = f"static at {actual}"
        else:
            state = "dynamic with no name" if actual is None else f"dynamic as {actual!r}"
        if isinstance(dim, int):
            code, need = "contract-size", f"static at {dim}"
        else:
            code = "contract-static" if isinstance(actual, int) else "contract-name"
            need = f"dynamic as {dim!r}"
        yield _error(code, f"axis {axis} of {name} is {state}, and must be {need}", REPAIR_HINT)


def same_dim(actual: int | str | None, wanted: int | str) -> bool:
    """Whether two dims are equal, as `seq + past` and `past + seq` are."""
    if isinstance(actual, str) and isinstance(wanted, str) and actual != wanted:
        try:
            return parse_dim(actual) == parse_dim(wanted)
        except UsageError:
            return False
    return actual == wanted


def _error(code: str, message: str, hint: str | None) -> Diagnostic:
    return Diagnostic(code=code, severity=Severity.ERROR, message=message, hint=hint)
