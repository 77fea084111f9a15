"""What the library returns."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Limit, Severity
from onnx_mend.ir_utils.errors import MendError
from onnx_mend.ir_utils.files import save_model, to_proto
from onnx_mend.ir_utils.files.read.loading import pack
from onnx_mend.ir_utils.graph.nodes import is_standard, model_nodes
from onnx_mend.passes.hooks import Timing
from onnx_mend.verification.results import CheckResult, Proof, format_sizes

DeclaredShape = tuple[int | str | None, ...] | None
"""A number, a name or None (unknown) for each axis; None for an unknown rank."""


@dataclass(frozen=True, kw_only=True)
class Overview:
    """A model's size and declared shapes at one moment."""

    nodes: int
    """Every node but Constant, those of subgraphs and functions too."""
    inputs: Mapping[str, DeclaredShape]
    outputs: Mapping[str, DeclaredShape]

    @property
    def is_static(self) -> bool:
        """Whether every dim of every input is a number."""
        return all(isinstance(dim, int) for shape in self.inputs.values() for dim in shape or ())

    @classmethod
    def of(cls, model: ir.Model) -> Overview:
        """The overview of a model as it is now."""
        return cls(
            nodes=sum(not is_standard(n, "Constant") for n in model_nodes(model)),
            inputs=declared_shapes(
                value for value in model.graph.inputs if not value.is_initializer()
            ),
            outputs=declared_shapes(model.graph.outputs),
        )


@dataclass(kw_only=True)
class Result:
    """A model after `repair` or `run_passes`, with what was found and done on the way."""

    model: ir.Model = field(repr=False)
    diagnostics: list[Diagnostic]
    limits: list[Limit]
    before: Overview
    after: Overview
    pipeline: str
    checks: list[CheckResult] = field(default_factory=list)
    timings: list[Timing] = field(default_factory=list)
    statistics: Mapping[str, int] = field(default_factory=dict)
    attempts: int = 1
    """How many candidate repairs were tried."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """For each input or output that was renamed: its name in `before`, and that in `after`."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "model": pack(self.model)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, model=state["model"].unpack())

    def __copy__(self) -> Result:
        return replace(self)

    @property
    def repairs(self) -> list[Diagnostic]:
        """The faults that were mended."""
        return with_severity(self.diagnostics, Severity.REPAIR)

    @property
    def errors(self) -> list[Diagnostic]:
        """The faults that remain."""
        return with_severity(self.diagnostics, Severity.ERROR)

    @property
    def passed_checks(self) -> list[CheckResult]:
        """The checks that ran and passed."""
        return [check for check in self.checks if check.status == "passed"]

    @property
    def failed_checks(self) -> list[CheckResult]:
        """The checks that ran and failed."""
        return [check for check in self.checks if check.status == "failed"]

    @property
    def ok(self) -> bool:
        """Whether no fault remains and no check failed."""
        return not self.errors and not self.failed_checks

    @property
    def verified(self) -> bool:
        """Whether the result is ok, and onnxruntime ran it to show that."""
        return self.proof is not None

    @property
    def proof(self) -> Proof | None:
        """How far the checks prove the result. None if it is not ok, or did not run."""
        proofs = (check.proof for check in self.passed_checks if self.ok)
        return max(filter(None, proofs), default=None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model atomically, with external data where it needs that."""
        save_model(self.model, path)

    def to_proto(self) -> onnx.ModelProto:
        """The model as a ModelProto."""
        return to_proto(self.model)


@dataclass(frozen=True)
class Diagnosis:
    """What `check` found."""

    diagnostics: list[Diagnostic]

    @property
    def faults(self) -> list[Diagnostic]:
        """What `repair` would mend or refuse, and what breaks the contract or the target."""
        return with_severity(self.diagnostics, Severity.ERROR, Severity.REPAIR)

    @property
    def ok(self) -> bool:
        """Whether the model has no fault."""
        return not self.faults


class RepairError(MendError):
    """A fault remains, or a check failed. `result` holds all that was found."""

    def __init__(self, result: Result) -> None:
        super().__init__(describe_failure(result.errors, result.failed_checks))
        self.result = result

    def __reduce__(self) -> tuple[type[RepairError], tuple[Result]]:
        return type(self), (self.result,)


def describe_failure(faults: Sequence[Diagnostic], failed: Sequence[CheckResult] = ()) -> str:
    """One line on the first fault or failed check: its node, its cause and the next step."""
    if faults:
        node, cause = faults[0].node, f"{faults[0].message} [{faults[0].code}]"
        cause += f"; {faults[0].hint}" if faults[0].hint else ""
    else:
        node, cause = failed[0].node, f"the check {failed[0].name} failed: "
        cause += describe_check(failed[0])
    others = len(faults) + len(failed) - 1
    return (f"{node}: " if node else "") + cause + (f" (and {others} more)" if others else "")


def describe_check(check: CheckResult) -> str:
    """A check's detail, and for a failure the sizes at which it happened."""
    is_placed = check.status == "failed" and check.sizes
    return f"{check.detail} (at {format_sizes(check.sizes)})" if is_placed else check.detail


def with_severity(diagnostics: Iterable[Diagnostic], *severities: Severity) -> list[Diagnostic]:
    """The diagnostics that have one of these severities."""
    return [found for found in diagnostics if found.severity in severities]


def declared_shapes(values: Iterable[ir.Value]) -> dict[str, DeclaredShape]:
    """The shape that each of these values declares, by its name."""
    return {
        value.name or "": None
        if value.shape is None
        else tuple(dim if isinstance(dim, int) else dim.value for dim in value.shape)
        for value in values
    }
