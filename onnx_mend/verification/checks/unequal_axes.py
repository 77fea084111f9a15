"""Compares the result with its original where input axes that share a name differ."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from onnx_mend.execution.errors import RunError
from onnx_mend.ir_utils.shapes.axes_apart import AxesApart
from onnx_mend.verification.checks.repair_session import RepairSession
from onnx_mend.verification.cost import SLOW_WORK, RunCost
from onnx_mend.verification.feeds import FeedMaker
from onnx_mend.verification.records import CheckRecord
from onnx_mend.verification.results import CheckResult, Feeds, Proof, Sizes

NAME = "unequal-axes"
MAX_SIZES = 8

_HINT = "if they are meant to differ, name them apart with --input-shape"


def check_unequal_axes(session: RepairSession, apart: AxesApart) -> CheckResult:
    """Fails if the result does not give what the original gives at such sizes."""
    record = CheckRecord(NAME)
    trusted = [run.sizes for run in session.runs if run.expected is not None]
    if not session.runs and not session.baked:
        trusted = list(session.space.new_sizes())
    if not trusted:
        return record.verdict("", "the original gave nothing to compare with")
    maker, cost, budget = FeedMaker(apart, session.options), RunCost(apart), SLOW_WORK
    maker.span = session.maker.span
    base = min(trusted, key=session.cost.work)
    for seed, sizes in enumerate(itertools.islice(_unequal(session, apart, base), MAX_SIZES)):
        if cost.too_costly(sizes) is None and budget > 0 and record.failure is None:
            budget -= cost.work(sizes)
            _compare(session, maker.make(sizes, seed), sizes, record)
    claim = "where axes of one name differ, the outputs equal the original's"
    return record.verdict(claim, "the original ran at no sizes at which axes of one name differ")


def with_unequal_runs(
    session: RepairSession, apart: AxesApart, runs: CheckResult
) -> list[CheckResult]:
    """`runs` and this check, for a model that ran nowhere: its axes may have to differ."""
    try:
        unequal = check_unequal_axes(session, apart)
    except (RunError, MemoryError):
        return [runs]
    if unequal.status == "passed":
        detail = "it runs, but only where axes of one name differ"
        runs = CheckResult(runs.name, "passed", detail, unequal.sizes, proof=Proof.SAMPLE)
    return [runs, unequal]


def _unequal(session: RepairSession, apart: AxesApart, base: Sizes) -> Iterator[Sizes]:
    """Axes that never meet get the sizes of two runs. Then each is 1, where it may broadcast."""
    names = {name: apart.twins.get(name, name) for name in apart.input_symbols}
    equal = {own: base[name] for own, name in names.items() if name in base}
    free = [it for it in apart.twins if it in equal and names[it] not in session.baked]
    unrelated = [twin for twin in free if twin in apart.unrelated]
    shared = list(dict.fromkeys(map(names.get, unrelated)))[:MAX_SIZES]
    groups = [unrelated, *([it for it in unrelated if names[it] == name] for name in shared)]
    others = [run.sizes for run in session.runs if run.sizes != base][:1]
    for group, other in itertools.product(dict.fromkeys(map(tuple, groups)), others):
        if (sizes := equal | {twin: other[names[twin]] for twin in group}) != equal:
            yield sizes
    for twin in () if session.runs else unrelated:  # as a mask must span a cache and new tokens
        yield equal | {twin: 3 * equal[twin]}
    for own in dict.fromkeys(it for twin in free for it in (twin, names[twin])):
        if equal[own] > 1:
            yield equal | {own: 1}


def _compare(session: RepairSession, feeds: Feeds, sizes: Sizes, record: CheckRecord) -> None:
    original, result = session.original, session.result
    if isinstance(expected := original.attempt(feeds), RunError):
        return
    if isinstance(outputs := result.attempt(feeds), RunError):
        # A target's rewrites take axes of one name to be equal, and may fail loudly otherwise.
        if outputs.kind == "error" and not session.is_for_target:
            record.fail(f"the original runs, and the result fails: {outputs}", sizes, outputs.node)
        return
    for name, value in expected.items():
        if name in original.random_outputs and not original.is_quiet:
            continue
        found = result.difference(name, outputs[name], value, expected.values())
        if found is not None and not original.is_noise(found, feeds, expected):
            detail = f"where axes of one name differ, {found}; {_HINT}"
            return record.fail(detail, sizes, result.producer_of(name))
    record.supported_at.append(sizes)
