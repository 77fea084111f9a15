"""Checks that the dims of a contract are dynamic in fact, and up to their budgets."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.contracts.formats import Contract
from onnx_mend.execution.errors import RunError
from onnx_mend.execution.runner import Runner
from onnx_mend.execution.workers import Outputs
from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Diagnostic, Severity
from onnx_mend.ir_utils.dims.search import Wish
from onnx_mend.ir_utils.errors import MendError
from onnx_mend.ir_utils.files import load_model
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.manager import PassManager
from onnx_mend.verification.models import ModelUnderTest
from onnx_mend.verification.options import VerifyOptions
from onnx_mend.verification.results import Sizes
from onnx_mend.verification.session import Session

REPAIR_HINT = "`onnx-mend repair --contract` repairs a model towards its contract"


@dataclass(frozen=True)
class _Evidence:
    text: str
    node: str | None = None


class _Untested(Exception):
    """A run could tell nothing, for the reason in the message."""


def check_behaviour(
    model: ir.Model, contract: Contract, options: VerifyOptions | None
) -> list[Diagnostic]:
    """The findings for each axis that both the model and the bound contract have as dynamic."""
    options = options or VerifyOptions()
    analysis = ShapeAnalysis(model).run()
    shapes = {value.name: analysis.fact(value).shape or () for value in model.graph.inputs}
    own_names = {
        wanted: own
        for name, shape in contract.inputs.items()
        if shape is not None and len(shape) == len(shapes[name])
        for wanted, dim in zip(shape, shapes[name])
        if isinstance(wanted, str) and (own := dims.symbol_name(dim))
    }
    if not own_names:
        return []
    with Runner(options.time_limit, options.custom_ops) as runner:
        return list(
            _Examination(
                ModelUnderTest(model, runner, analysis), contract, own_names, options
            ).run()
        )


class _Examination:
    def __init__(
        self,
        tested: ModelUnderTest,
        contract: Contract,
        names: dict[str, str],
        options: VerifyOptions,
    ) -> None:
        self._tested, self._contract, self._names = tested, contract, names
        self._context = PassContext()
        self._mended = _mend(tested, self._context)
        self._session = Session(tested, options, sample=self._context.restored.sample)
        self._space = self._session.space
        self._base: Sizes = self._session.given_sizes() or self._space.at_sample or {}

    def run(self) -> Iterator[Diagnostic]:
        for wanted, name in self._names.items():
            if name in self._base:
                found = self._check_dim(wanted, name)
                yield found
                if found.severity is not Severity.ERROR and wanted in self._contract.max:
                    yield from self._check_budget(wanted, name, self._contract.max[wanted])

    def _check_dim(self, wanted: str, name: str) -> Diagnostic:
        pinned, suspect = self._pinned(name), self._baked(name)
        cause = pinned or suspect
        try:
            widths, seen = self._run_at_two_widths(name, is_pinned=pinned is not None)
        except _Untested as reason:
            if cause is None:
                message = f"{wanted} could not be confirmed dynamic: {reason}"
                return Diagnostic(
                    code="contract-unconfirmed", severity=Severity.WARNING, message=message
                )
            seen = _Evidence(f"no run could confirm it: {reason}")
        if seen is None and pinned is None:
            message = f"{wanted} is dynamic: the model runs at {widths[0]} and at {widths[1]}"
            return Diagnostic(code="contract-confirmed", severity=Severity.NOTE, message=message)
        evidence = [it for it in (cause, seen) if it is not None]
        return Diagnostic(
            code="contract-name-only",
            severity=Severity.ERROR,
            message=f"{wanted} is dynamic in name only: {'; '.join(it.text for it in evidence)}",
            node=evidence[0].node,
            hint=REPAIR_HINT,
            dims=(name,),
        )

    def _pinned(self, name: str) -> _Evidence | None:
        condition = self._space.pinned_by(name)
        return _Evidence(f"the graph needs {condition}", condition.node) if condition else None

    def _baked(self, name: str) -> _Evidence | None:
        """What the repair passes found baked behind the dim."""
        faults = (
            it
            for it in self._context.diagnostics
            if it.severity in (Severity.REPAIR, Severity.ERROR)
        )
        found = min(
            (it for it in faults if name in it.dims), key=lambda it: not it.node, default=None
        )
        if name not in self._context.restored.baked:
            return None
        if found is not None:
            return _Evidence(f"a size is baked in ({found.message})", found.node)
        held = self._context.restored.batches
        cause = next((batch.cause for batch in held if batch.name == name), None)
        return _Evidence("it works for one row only", cause) if cause else None

    def _run_at_two_widths(self, name: str, is_pinned: bool) -> tuple[list[int], _Evidence | None]:
        """The widths, and what went wrong at one of them."""
        obstacle = "no second width is valid"
        for first in (self._base, *self._space.spare_sizes()):
            if isinstance(outputs := self._attempt(first), RunError):
                obstacle = f"the model does not run at {name}={first[name]}: {outputs}"
                continue
            self._base = first
            for second in self._other_widths(first, name, is_pinned):
                widths, other = [first[name], second[name]], self._attempt(second)
                if not isinstance(other, RunError):
                    wrong = self._wrong(outputs, first, name) or self._wrong(other, second, name)
                    return widths, wrong
                if is_pinned or not self._tested.is_own_limit(other):
                    text = f"it runs at {name}={widths[0]} and fails at {name}={widths[1]}: {other}"
                    return widths, _Evidence(text, other.node)
                obstacle = f"the model does not run at {name}={widths[1]}: {other}"
        raise _Untested(obstacle)

    def _other_widths(self, first: Sizes, name: str, is_pinned: bool) -> Iterator[Sizes]:
        """Sizes with the dim wider and narrower. Those past its budget are nobody's promise."""
        size = first[name]
        budgets = (n for wanted, n in self._contract.max.items() if self._names.get(wanted) == name)
        budget = min(budgets, default=2 * size + 2)
        wishes = {other: Wish(n, min(n, 1)) for other, n in first.items()}
        choices = [min(max(2 * size, 2), budget), max(size * 5 // 8, 1)]
        for wanted in reversed(choices) if size > 16 else choices:
            found = self._space.solve(wishes | {name: Wish(min(wanted, budget), 1, budget, size)})
            sizes = {**first, name: wanted} if is_pinned or found is None else found
            if sizes[name] != size:
                yield sizes

    def _wrong(self, outputs: Outputs, sizes: Sizes, name: str) -> _Evidence | None:
        wrong = self._wrong_output_dim(outputs, sizes) or self._differs_from_repair(outputs, sizes)
        return _Evidence(f"at {name}={sizes[name]}, {wrong}") if wrong else None

    def _wrong_output_dim(self, outputs: Outputs, sizes: Sizes) -> str | None:
        for name, shape in self._contract.outputs.items():
            actual = getattr(outputs[name], "shape", ())
            for axis, (dim, size) in enumerate(zip(shape or (), actual)):
                if isinstance(dim, str) and sizes.get(self._names.get(dim, ""), size) != size:
                    return f"axis {axis} of {name} is {size}"
        return None

    def _differs_from_repair(self, outputs: Outputs, sizes: Sizes) -> str | None:
        """A baked size need not fail: it may pour one axis into another."""
        try:
            expected = self._mended.run(self._session.feeds(sizes)) if self._mended else {}
        except RunError:
            return None
        for name, value in expected.items():
            found = self._tested.difference(name, outputs[name], value)
            if found and name not in self._tested.random_outputs:
                return f"against the repaired model, {found}"
        return None

    def _check_budget(self, wanted: str, name: str, budget: int) -> Iterator[Diagnostic]:
        space, head = self._space, f"{wanted} must reach {budget}"
        largest = space.largest(name)
        if largest is not None and largest < budget:
            condition = space.broken_at({**self._base, name: budget})
            message = f"{head}, and the model stops at {largest}: it needs {condition}"
            yield _over_budget(message, condition.node if condition else None, name)
            return
        # The analysis does not see every table, so the budget itself is run.
        rows = {other: 1 for other in space.row_dims if other != name}
        wishes = {other: Wish(size, min(size, 1)) for other, size in {**self._base, **rows}.items()}
        sizes = space.solve(wishes | {name: Wish(budget, budget * 3 // 4, budget)})
        try:
            if sizes is None:
                raise _Untested("no valid sizes are near it")
            outputs = self._attempt(sizes)
            if isinstance(outputs, RunError) and isinstance(self._attempt(self._base), RunError):
                raise _Untested("the model does not run")
        except _Untested as reason:
            message = f"{head}, which no run could confirm: {reason}"
            yield Diagnostic(
                code="contract-unconfirmed", severity=Severity.WARNING, message=message
            )
            return
        if isinstance(outputs, RunError):
            yield _over_budget(f"{head}, and the model fails there: {outputs}", outputs.node, name)
        elif wrong := self._wrong_output_dim(outputs, sizes):
            yield _over_budget(f"{head}, and there {wrong}", None, name)

    def _attempt(self, sizes: Sizes) -> Outputs | RunError:
        """A run, or the model's own failure. Raises _Untested for any other obstacle."""
        try:
            return self._tested.run(self._session.feeds(sizes))
        except RunError as error:
            if error.kind != "error":
                raise _Untested(str(error)) from error
            return error


def _mend(tested: ModelUnderTest, context: PassContext) -> ModelUnderTest | None:
    """Runs the repair stage on a copy, and returns the copy if a baked size was mended."""
    try:
        model = PassManager("repair").run_in_place(load_model(tested.model), context).model
    except MendError:
        return None  # `check` and `repair` report it themselves
    mended = context.restored.baked and all(
        it.severity is not Severity.ERROR for it in context.diagnostics
    )
    return ModelUnderTest(model, tested.runner) if mended else None


def _over_budget(message: str, node: str | None, name: str) -> Diagnostic:
    hint = "lower the budget, or export the model again at that size"
    return Diagnostic(
        code="contract-budget",
        severity=Severity.ERROR,
        message=message,
        node=node,
        hint=hint,
        dims=(name,),
    )
