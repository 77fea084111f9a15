"""The evidence for one check, gathered over several runs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from onnx_mend.verification.results import CheckResult, Proof, Sizes, format_sizes

NOT_JUDGED = "not judged"
_SHOWN = 3
_STATUS_ORDER = ("failed", "passed", "skipped")


@dataclass
class CheckRecord:
    """A check passes only if some run supported it and none contradicted it."""

    name: str
    supported_at: list[Sizes] = field(default_factory=list)
    failure: CheckResult | None = None
    obstacle: str | None = None
    """Why a run could not support the check."""
    caveat: str | None = None
    """What a pass does not cover."""

    def fail(self, detail: str, sizes: Sizes, node: str | None = None) -> None:
        """Records a failure. The first one is told."""
        self.failure = self.failure or CheckResult(self.name, "failed", detail, sizes, node)

    def leave_out(self, unjudged: Mapping[str, str], outputs: Iterable[str]) -> None:
        """Notes the outputs that could not be judged. With none left, nothing was supported."""
        outputs = list(outputs)
        if left_out := {name: unjudged[name] for name in outputs if name in unjudged}:
            self.obstacle = self.caveat = not_judged(left_out)
        if len(left_out) == len(outputs):
            self.supported_at.clear()

    def verdict(self, claim: str, fallback: str, proof: Proof | None = None) -> CheckResult:
        """The result, which says `claim` if it passed, and `fallback` if it has no other reason."""
        if self.failure is not None:
            return self.failure
        if not self.supported_at:
            return CheckResult(self.name, "skipped", self.obstacle or fallback)
        places = list(dict.fromkeys(map(format_sizes, self.supported_at)))
        detail = f"{claim} at {'; '.join(places[:_SHOWN])}"
        detail += f"; and {len(places) - _SHOWN} more" if len(places) > _SHOWN else ""
        detail += f" ({self.caveat})" if self.caveat else ""
        return CheckResult(self.name, "passed", detail, self.supported_at[:_SHOWN][-1], proof=proof)


def not_judged(reasons: Mapping[str, str]) -> str:
    """Names outputs that a check left out, with the reason for the first."""
    names = ", ".join([*list(reasons)[:_SHOWN], *["..."] * (len(reasons) > _SHOWN)])
    return f"{NOT_JUDGED}: {names}, as {next(iter(reasons.values()))}"


def most_telling(results: Iterable[CheckResult]) -> CheckResult:
    """Of one check's results along several dims, the first failure, or else the first pass."""
    return min(results, key=lambda result: _STATUS_ORDER.index(result.status))
