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
from onnx_mend.verification.results import CheckResult, Feeds, Sizes
from onnx_mend.verification.sizes.space import SizeSpace

NAME = "unequal-axes"
MAX_SIZES = 6
MAX_SEARCHED_AXES = 32

_HINT = "if they are meant to differ, name them apart with --input-shape"


def check_unequal_axes(session: RepairSession, apart: AxesApart) -> CheckResult:
    """Fails if the result does not give what the original gives at such sizes."""
    record = CheckRecord(NAME)
    trusted = [run.sizes for run in session.runs if run.expected is not None]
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


def _unequal(session: RepairSession, apart: AxesApart, base: Sizes) -> Iterator[Sizes]:
    """Sizes that the graph allows, and then each axis at 1, where it may broadcast."""
    names = {name: apart.twins.get(name, name) for name in apart.input_symbols}
    equal = {own: base[name] for own, name in names.items() if name in base}
    baked = {own: size for own, size in equal.items() if names[own] in session.baked}
    free = [twin for twin in apart.twins if twin in equal and twin not in baked]
    if not apart.unrelated.isdisjoint(free) and len(free) <= MAX_SEARCHED_AXES:
        space = SizeSpace(apart, session.space.limits)
        for wanted in space.new_sizes()[:2]:
            sizes = space.near(wanted, baked)
            if sizes and any(sizes.get(twin) != sizes.get(names[twin]) for twin in free):
                yield sizes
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
