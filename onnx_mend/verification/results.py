"""What verification answers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]
Feeds: TypeAlias = dict[str, Array]
Sizes: TypeAlias = Mapping[str, int]
Status: TypeAlias = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True)
class CheckResult:
    """The outcome of one check. A check that did not run is skipped, and `detail` says why."""

    name: str
    status: Status
    detail: str = ""
    sizes: Sizes = field(default_factory=dict)
    """The input dims at which the check failed, or last ran."""
    node: str | None = None

    def __str__(self) -> str:
        where = f" at {format_sizes(self.sizes)}" if self.sizes and self.status == "failed" else ""
        return f"{self.name} {self.status}{where}: {self.detail}"


@dataclass(frozen=True)
class Verdict:
    """What `verify` found."""

    ok: bool
    """Whether the models were compared and agree. Skipped checks alone prove nothing."""
    checks: list[CheckResult]
    seed: int | None
    sizes: Mapping[str, int] | None = None
    """The smallest sizes at which the models differ."""
    first_divergence: str | None = None
    """The first value that differs there."""

    def __str__(self) -> str:
        return "\n".join([*map(str, self.checks), f"seed: {self.seed}"])


def format_sizes(sizes: Sizes) -> str:
    """Sizes as `batch=2, seq=7`."""
    return ", ".join(f"{name}={size}" for name, size in sizes.items()) or "its static sizes"
