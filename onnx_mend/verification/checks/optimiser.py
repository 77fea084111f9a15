"""Compares the result with itself under onnxruntime's optimiser.

The optimiser trusts annotations and patterns that a plain run never reads.
"""

from __future__ import annotations

from onnx_mend.execution.errors import RunError
from onnx_mend.execution.workers import Outputs
from onnx_mend.verification.checks.repair_session import GoodRun, RepairSession
from onnx_mend.verification.comparison import Difference, compare_values
from onnx_mend.verification.records import CheckRecord
from onnx_mend.verification.results import Sizes

_SLACK = 10.0


def judge_optimised(
    session: RepairSession, run: GoodRun, outputs: Outputs | RunError, record: CheckRecord
) -> None:
    """Enters whether an optimised run on a run's feeds worked, and gave the same."""
    if isinstance(outputs, RunError):
        problem = f"with onnxruntime's optimiser on, it fails: {outputs}"
        if outputs.kind in ("error", "unsupported"):  # a session optimises unless told not to
            return record.fail(problem, run.sizes, outputs.node)
        record.obstacle = record.caveat = f"it runs unoptimised; {problem}"
        return
    if found := _change(session, outputs, run.outputs):
        is_chaotic = session.result.is_noise(found, run.feeds, run.outputs)
        if not is_chaotic and not _breaks_original(session, run.sizes):
            problem = f"with onnxruntime's optimiser on, {found}"
            return record.fail(problem, run.sizes, session.result.producer_of(found.name))
        record.caveat = f"the optimiser changes {found.name}, through no fault of the repair"
    record.supported_at.append(run.sizes)


def _change(session: RepairSession, optimised: Outputs, plain: Outputs) -> Difference | None:
    result = session.result
    for name, value in plain.items():
        found = compare_values(name, optimised[name], value, _SLACK)
        # The optimiser swaps quantised operators for others that round differently.
        if (
            found
            and name not in session.original.random_outputs
            and name not in result.coarse_outputs
        ):
            is_tie = result.difference(name, optimised[name], value, plain.values()) is None
            if not is_tie and name not in result.random_outputs:
                return found
    return None


def _breaks_original(session: RepairSession, sizes: Sizes) -> bool:
    if (trusted := session.nearest_trusted(sizes)) is None:
        return False
    known = next((it for it in session.runs if it.sizes == trusted and it.expected), None)
    feeds = known.feeds if known else session.maker.make(trusted)
    plain = known.expected if known else session.original.attempt(feeds)
    if plain is None or isinstance(plain, RunError):
        return False
    optimised = session.original.attempt(feeds, optimise=True)
    return isinstance(optimised, RunError) or bool(_change(session, optimised, plain))
