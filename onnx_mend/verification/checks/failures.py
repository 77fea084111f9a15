"""Decides who is at fault when the result does not run: it, the sizes, or onnxruntime."""

from __future__ import annotations

from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.execution.errors import RunError
from onnx_mend.execution.workers import Outputs
from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.graph.nodes import upstream_values
from onnx_mend.verification import taint
from onnx_mend.verification.checks.repair_session import RepairSession
from onnx_mend.verification.records import CheckRecord
from onnx_mend.verification.results import Sizes, format_sizes

INPUTS_HINT = "(if the inputs are at fault, pass yours with --inputs)"
_TOO_SHORT = "Invalid input shape"
_RUNTIME_HINT = "(if the model is for another runtime, --no-verify skips the run)"
_OPERATOR_HINT = "(--custom-ops LIBRARY loads your kernels, and --no-verify skips the run)"


@dataclass(frozen=True)
class _Rejection:
    """A run that failed where nothing shows that it should have worked."""

    sizes: Sizes
    error: RunError
    originals: RunError | None
    is_ordinary: bool


class Failures:
    """Enters in the record of `runs` each failed run that has no excuse."""

    def __init__(self, session: RepairSession, record: CheckRecord, was_repaired: bool) -> None:
        self._session, self._record, self._was_repaired = session, record, was_repaired
        self._rejected: list[_Rejection] = []
        self.obstacle: str | None = None
        """What kept the result from running, through no fault of its own."""
        self.is_final = False
        """Whether no other sizes can help."""

    def judge(self, error: RunError, sizes: Sizes, expected: Outputs | RunError | None) -> None:
        """Judges one failure. `expected` is what the original gave, if it was run there."""
        session, record = self._session, self._record
        if error.kind in ("memory", "cost"):
            reason = f"it runs out of memory: {error}" if error.kind == "memory" else str(error)
            self.is_final, self.obstacle = error.loading, self.obstacle or reason
            return
        if expected is None and (trusted := session.nearest_trusted(sizes)) is not None:
            expected = session.original.attempt(session.maker.make(trusted))
        original_runs = isinstance(expected, dict)
        # Asking for another opset may ask for one that onnxruntime does not have.
        is_converted = session.original.opset != session.result.model.opset_imports.get("")
        if error.kind == "unsupported" and (is_converted or not original_runs):
            self.fail_to_load(error)
        elif original_runs and (error.loading or session.is_trusted(sizes)):
            record.fail(f"the original runs, and the result fails: {error}", sizes, error.node)
        elif error.loading:
            record.fail(f"onnxruntime rejects the result: {error}", {}, error.node)
        elif original_runs and not session.result.is_own_limit(error):
            record.fail(f"the result fails away from the sample: {error}", sizes, error.node)
        else:
            originals = expected if isinstance(expected, RunError) else None
            is_ordinary = sizes == session.given_sizes() or sizes in session.space.new_sizes()
            self._rejected.append(_Rejection(sizes, error, originals, is_ordinary))

    def fail_to_load(self, error: RunError) -> None:
        """Enters that onnxruntime does not take the result, as for an operator that it lacks."""
        hint = _OPERATOR_HINT if error.unknown_operator else _RUNTIME_HINT
        detail = f"onnxruntime cannot run this model: {error} {hint}"
        self._record.fail(
            detail, {}, error.node or self._session.result.caller_of(error.unknown_operator)
        )

    def conclude(self) -> None:
        """Judges the runs in which the original gave nothing either, in the light of the rest."""
        if not self._rejected:
            if not self._session.runs and self.obstacle is None:
                self._record.fail(f"no sizes meet the model's conditions {INPUTS_HINT}", {})
            return
        session, record, first = self._session, self._record, self._rejected[0]
        sizes, error = first.sizes, first.error
        record.caveat = f"not at {format_sizes(sizes)}: {error}"
        stuck = [
            name
            for name in session.space.names
            if name in session.baked and len({run.sizes[name] for run in session.runs}) == 1
        ]
        if not session.runs:
            record.fail(f"the result does not run: {error} {INPUTS_HINT}", sizes, error.node)
        elif stuck and self.obstacle is None:
            record.fail(f"it runs at one size of {stuck[0]} only: {error}", sizes, error.node)
        elif self._is_unexplained(first):
            record.fail(f"the result does not run: {error}", sizes, error.node)
        elif found := next(filter(self._is_at_valid_sizes, self._rejected), None):
            detail = f"it runs at some sizes only: {found.error} {INPUTS_HINT}"
            record.fail(detail, found.sizes, found.error.node)

    def _is_shared(self, rejection: _Rejection) -> bool:
        """Whether the original fails as the result does, or no repair can be the cause."""
        return not self._was_repaired or str(rejection.originals) == str(rejection.error)

    def _is_at_valid_sizes(self, rejection: _Rejection) -> bool:
        """Whether the size is ordinary, and neither a table's end nor our inputs are at fault."""
        session, error = self._session, rejection.error
        result, given = session.result, session.given_sizes()
        if not rejection.is_ordinary or rejection.sizes == given:
            return rejection.is_ordinary
        # The user's own inputs have run, or this one is too long for a table or short for a kernel.
        if given or result.is_own_limit(error) or _TOO_SHORT in str(error):
            return False
        node = result.node_named(error.node)
        return node is None or not (self._reads_fed_integers(node) or self._relates_inputs(node))

    def _reads_fed_integers(self, node: ir.Node) -> bool:
        """Whether made-up indices or counts can be why the node failed."""
        model, analysis = self._session.result.model, self._session.result.analysis
        fed = taint.reached_from(model, model.graph.inputs)
        types = (analysis.fact(value).dtype for value in node.inputs if value in fed)
        return any(dtype is not None and dtype.is_integer() for dtype in types)

    def _relates_inputs(self, node: ir.Node) -> bool:
        """Whether the node may need sizes of several inputs to agree, unknown to the analysis."""
        shapes = (self._session.space.shapes.get(it.name or "", ()) for it in upstream_values(node))
        names = {dims.symbols_of(*shape) for shape in shapes} - {frozenset()}
        is_lookup = node.op_type.startswith(("Gather", "Scatter"))
        return len(names) > 1 and (is_lookup or not self._is_understood(node))

    def _is_unexplained(self, rejection: _Rejection) -> bool:
        """Whether a failure lacks an excuse. An original that never runs can give none."""
        session, error = self._session, rejection.error
        never_ran = session.original.can_be_compared and not any(it.expected for it in session.runs)
        if self._is_shared(rejection) or not never_ran or session.result.is_own_limit(error):
            return False
        node = session.result.node_named(error.node)
        return node is None or self._is_understood(node)

    def _is_understood(self, node: ir.Node) -> bool:
        """Whether the analysis would have known, had the sizes been at fault."""
        analysis = self._session.result.analysis
        shapes = [analysis.fact(value).shape for value in node.inputs if value]
        return all(it is not None and all(map(analysis.is_resolved, it)) for it in shapes)
