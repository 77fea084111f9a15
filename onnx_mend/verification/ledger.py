"""The evidence for one check, gathered over several runs."""

from __future__ import annotations

from dataclasses import dataclass, field

from onnx_mend.verification.results import CheckResult, Sizes, format_sizes


@dataclass
class Ledger:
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

    def verdict(self, claim: str, fallback: str) -> CheckResult:
        """The result, which says `claim` if it passed, and `fallback` if it has no other reason."""
        if self.failure is not None:
            return self.failure
        if not self.supported_at:
            return CheckResult(self.name, "skipped", self.obstacle or fallback)
        places = "; ".join(dict.fromkeys(map(format_sizes, self.supported_at)))
        detail = f"{claim} at {places}" + (f" ({self.caveat})" if self.caveat else "")
        return CheckResult(self.name, "passed", detail, self.supported_at[-1])
