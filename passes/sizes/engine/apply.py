"""Turns the solver's last trial into edits, diagnostics and limits."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Limit, Severity
from onnx_mend.ir_utils.editing import all_nodes, prune
from onnx_mend.passes.sizes.emitter import Emitter
from onnx_mend.passes.sizes.engine.decisions import Edit
from onnx_mend.passes.sizes.engine.walk import Trial

MAX_REFUSALS = 10

_NEIGHBOURHOOD = 256


def apply_edits(trial: Trial, is_wanted: Callable[[Edit], bool]) -> list[Diagnostic]:
    """Makes the planned edits in graph order, and gives their diagnostics."""
    graph, emit = trial.model.graph, Emitter(trial)
    diagnostics: list[Diagnostic] = []
    replaced: list[ir.Value | None] = []
    for node in [node for node in all_nodes(graph) if node in trial.edits]:
        replaced += node.inputs
        for edit in filter(is_wanted, trial.edits[node]):
            diagnostics.append(edit.diagnostic)
            if edit.apply is not None:
                emit.move_to(node)
                edit.apply(emit)
    for value in replaced:
        prune(value)
    if not all(map(trial.is_resolved, trial.sources)):
        graph.sort()  # a dim with no formula is read where it arises, which may be further down
    return diagnostics


def refusals(trial: Trial) -> list[Diagnostic]:
    """One error for each distinct conflict. Later ones mostly follow from the first."""
    lost = dims.symbols_of(*(dim for conflict in trial.conflicts for dim in conflict.dims))
    first_of_each = {conflict.message: conflict for conflict in reversed(trial.conflicts)}
    distinct = [c for c in trial.conflicts if first_of_each[c.message] is c]
    return [
        Diagnostic(
            code=conflict.code,
            severity=Severity.ERROR,
            grade=Grade.UNRESOLVED,
            node=conflict.node.name,
            message=conflict.message,
            hint="; or ".join(filter(None, [conflict.hint, _way_out(trial, lost)])) or None,
            dims=tuple(sorted(dims.symbols_of(*conflict.dims) & trial.input_symbols.keys())),
        )
        for conflict in distinct[:MAX_REFUSALS]
    ]


def _way_out(trial: Trial, lost: frozenset[str]) -> str | None:
    """The request that leaves the lost dims at their export size."""
    sample = trial.problem.sample
    names = lost & trial.input_symbols.keys()
    untold = sorted(names - sample.keys())
    if untold:
        return "tell the export-time sizes: " + " ".join(f"--sample {n}=SIZE" for n in untold)
    if not names:
        return None
    fixed = {name: sample[name] for name in names}
    flags = [
        f"--input-shape '{value.name}:{','.join(str(dims.substitute(d, fixed)) for d in shape)}'"
        for value in trial.model.graph.inputs
        if dims.symbols_of(*(shape := trial.facts[value].shape or ())) & sample.keys()
    ]
    kept = [name for name in trial.input_symbols if name not in names]
    still = f"{', '.join(kept)} can still be dynamic" if kept else "no dim can be dynamic"
    return f"re-export for other sizes of {', '.join(sorted(names))}; {still}: {' '.join(flags)}"


def tidy_limits(limits: Iterable[Limit], sample: Mapping[str, int]) -> list[Limit]:
    """The limits in their plainest form, without those that the others imply."""
    plain = dict.fromkeys(
        _plain(limit) for limit in limits if dims.symbols_of(limit.left - limit.right)
    )
    by_terms = {(x.left, x.relation, x.right): x for x in reversed(plain)}
    bounds = sorted(
        (x for x in by_terms.values() if x.relation == "<="),
        key=lambda limit: limit.right if isinstance(limit.right, int) else 0,
    )
    kept = list({limit.left: limit for limit in reversed(bounds)}.values())
    equalities: list[Limit] = []
    for limit in sorted(by_terms.values(), key=lambda limit: (len(str(limit)), str(limit))):
        if limit.relation == "==" and not _is_implied(limit, equalities, sample):
            equalities.append(limit)
    return [*sorted(kept, key=str), *equalities]


def _plain(limit: Limit) -> Limit:
    """`seq + 2 <= 514` is `seq <= 512`."""
    offset = next((c for monomial, c in dims.terms_of(limit.left) if not monomial), 0)
    if limit.relation == "==" or not isinstance(limit.right, int):
        return limit
    return replace(limit, left=limit.left - offset, right=limit.right - offset)


def _is_implied(limit: Limit, others: list[Limit], sample: Mapping[str, int]) -> bool:
    """Judged near the sample, one dim at a time: conditions on remainders repeat."""
    names = dims.symbols_of(limit.left, limit.right)
    related = [x for x in others if dims.symbols_of(x.left, x.right) <= names]
    if not related or not names <= sample.keys():
        return False
    nearby = (
        {**sample, name: sample[name] + step} for name in names for step in range(_NEIGHBOURHOOD)
    )
    return all(limit.holds(sizes) for sizes in nearby if all(x.holds(sizes) for x in related))
