"""Checks that a model fails loudly just past each limit that its repair brought."""

from __future__ import annotations

from collections.abc import Sequence

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.verification.ledger import Ledger
from onnx_mend.verification.results import CheckResult, Sizes
from onnx_mend.verification.runner import RunError
from onnx_mend.verification.study import Study

NAME = "past-limits"
_MAX_RUNS = 3


def check_past_limits(study: Study, limits: Sequence[Limit]) -> CheckResult:
    """Fails if the result gives outputs at a size for which its tables have no rows."""
    ledger = Ledger(NAME)
    main_graph = {node.name for node in study.result.model.graph}
    # A node in a body need not run, and one that was removed needs no table.
    binding = (it for it in limits if it.relation == "<=" and it.node in main_graph)
    for limit in list({str(it): it for it in binding}.values())[:_MAX_RUNS]:
        sizes = _just_past(limit, study.trials[0].sizes)
        if sizes is None or study.cost.too_costly(sizes):
            continue
        outcome = study.result.attempt(study.maker.make(sizes), optimise=True)
        if not isinstance(outcome, RunError):
            ledger.fail(f"the result still gives outputs past {limit}", sizes, limit.node)
        elif outcome.kind == "error" and not outcome.loading:
            ledger.supported_at.append(sizes)
    return ledger.verdict("it fails loudly", "no size past a limit could be run")


def _just_past(limit: Limit, valid: Sizes) -> Sizes | None:
    """The valid sizes with one dim raised until the limit breaks."""
    names = dims.symbols_of(limit.left, limit.right)
    if not names <= valid.keys():
        return None
    for name in sorted(dims.symbols_of(limit.left)):
        for size in range(valid[name], 8 * valid[name] + 4096):
            if not limit.holds({**valid, name: size}):
                return {**valid, name: size}
    return None
