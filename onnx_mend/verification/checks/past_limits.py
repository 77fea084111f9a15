"""Checks that a model fails loudly just past each limit that its repair brought."""

from __future__ import annotations

from collections.abc import Sequence

from onnx_mend.execution.errors import RunError
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims.search import MAX_SIZE, Conditions, Wish
from onnx_mend.verification.checks.repair_session import RepairSession
from onnx_mend.verification.records import CheckRecord
from onnx_mend.verification.results import CheckResult, Sizes

NAME = "past-limits"
MAX_LIMITS = 4


def check_past_limits(session: RepairSession, limits: Sequence[Limit]) -> CheckResult:
    """Fails if the result gives outputs at a size that one of its limits leaves out."""
    record = CheckRecord(NAME)
    main_graph = {node.name for node in session.result.model.graph}
    ordered = sorted(limits, key=lambda limit: limit.node not in main_graph)
    for limit in list({str(it): it for it in ordered}.values())[:MAX_LIMITS]:
        if (sizes := _just_past(session, limit)) is None:
            continue
        outcome = session.attempt(sizes, optimise=True)
        if isinstance(outcome, RunError) and outcome.kind == "error" and not outcome.loading:
            record.supported_at.append(sizes)
        elif isinstance(outcome, RunError):
            record.obstacle = str(outcome)
        elif session.is_trusted(sizes) and isinstance(
            session.original.attempt(session.feeds(sizes)), dict
        ):
            record.obstacle = record.caveat = f"past {limit} it still runs, as the original does"
        elif limit.node in main_graph:
            record.fail(f"the result still gives outputs past {limit}", sizes, limit.node)
        else:  # a node in a body need not run, and one that was removed needs no limit
            record.obstacle = record.caveat = f"no node of the main graph enforces {limit}"
    return record.verdict("it fails loudly", "no size is past a limit")


def _just_past(session: RepairSession, limit: Limit) -> Sizes | None:
    """Valid sizes with one dim moved until the limit breaks."""
    valid = session.runs[0].sizes
    if not limit.symbols <= valid.keys():
        return None
    for name in sorted(limit.symbols, key=list(valid).index, reverse=True):
        start = valid[name]
        upwards = range(start + 1, min(8 * start + 4096, MAX_SIZE))
        # A dim of 1 broadcasts with anything, so an equation is not held to it.
        downwards = range(start - 1, int(limit.relation == "=="), -1)
        for sizes in ({**valid, name: size} for size in (*downwards, *upwards)):
            if not limit.holds(sizes):
                return _with_followers(session, limit, sizes)
    return None


def _with_followers(session: RepairSession, limit: Limit, sizes: Sizes) -> Sizes:
    """Moves the dims that the limit does not name, so that it alone is what the run trips on."""
    relations = session.space.conditions.relations
    others = Conditions((it for it in relations if not it.symbols <= limit.symbols), list(sizes))
    wishes = {name: Wish(size, min(size, 1)) for name, size in sizes.items()}
    return others.solve(wishes | {it: Wish.exactly(sizes[it]) for it in limit.symbols}) or sizes
