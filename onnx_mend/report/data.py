"""Results as the JSON of `--json`. Fields may be added within a version, and never change."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict

from onnx_mend.ir_utils.diagnostics import Diagnostic, Limit
from onnx_mend.provenance import Provenance
from onnx_mend.results import Diagnosis, Result
from onnx_mend.verification import CheckResult, Verdict

Json = dict[str, object]


def result_data(result: Result) -> Json:
    """The result of `repair` or `opt`."""
    return {
        "ok": result.ok,
        "verified": result.verified,
        "proof": result.proof.name.lower() if result.proof is not None else None,
        "diagnostics": _diagnostics(result.diagnostics),
        "limits": [_limit(limit) for limit in result.limits],
        "checks": _checks(result.checks),
        "before": vars(result.before),
        "after": vars(result.after),
        "renamed": dict(result.renamed),
        "pipeline": result.pipeline,
        "attempts": result.attempts,
        "timings": [vars(timing) for timing in result.timings],
        "statistics": dict(result.statistics),
    }


def diagnosis_data(diagnosis: Diagnosis) -> Json:
    """The result of `check`."""
    return {"ok": diagnosis.ok, "diagnostics": _diagnostics(diagnosis.diagnostics)}


def stored_data(limits: Iterable[Limit], record: Provenance | None) -> Json:
    """What `inspect` adds for a model that an earlier repair has written into."""
    stored = {"limits": [_limit(limit) for limit in limits], "repair": record and asdict(record)}
    return {name: it for name, it in stored.items() if it}


def verdict_data(verdict: Verdict) -> Json:
    """The result of `verify`."""
    return {
        "ok": verdict.ok,
        "checks": _checks(verdict.checks),
        "seed": verdict.seed,
        "sizes": dict(verdict.sizes) if verdict.sizes else None,
        "first_divergence": verdict.first_divergence,
    }


def _diagnostics(diagnostics: Iterable[Diagnostic]) -> list[Json]:
    return [dict(vars(found)) for found in diagnostics]


def _limit(limit: Limit) -> Json:
    left, right = (
        side if isinstance(side, int) else repr(side) for side in (limit.left, limit.right)
    )
    return {
        "text": str(limit),
        "words": limit.in_words(),
        "left": left,
        "relation": limit.relation,
        "right": right,
        "node": limit.node,
        "lifted_by": limit.lifted_by,
    }


def _checks(checks: Iterable[CheckResult]) -> list[Json]:
    return [
        {
            "name": check.name,
            "status": check.status,
            "detail": check.detail,
            "sizes": {name: int(size) for name, size in check.sizes.items()},
            "node": check.node,
        }
        for check in checks
    ]
