"""What verification answers."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]
Feeds: TypeAlias = dict[str, Array]
Sizes: TypeAlias = Mapping[str, int]
Status: TypeAlias = Literal["passed", "failed", "skipped"]

_SHOWN_DIMS = 8


class Proof(enum.IntEnum):
    """How far the checks that passed prove a result. A higher one says more."""

    RUNS = 1
    SAMPLE = 2
    PROPERTIES = 3
    ORIGINAL = 4
    TRUE_OUTPUTS = 5

    def __str__(self) -> str:
        return {
            Proof.RUNS: "it runs, but no output could be judged",
            Proof.SAMPLE: "verified at the sample alone",
            Proof.PROPERTIES: "verified by properties, with no true outputs at other sizes",
            Proof.ORIGINAL: "verified against the original at several sizes",
            Proof.TRUE_OUTPUTS: "verified against true outputs at other sizes",
        }[self]

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)


@dataclass(frozen=True)
class CheckResult:
    """The outcome of one check. A check that did not run is skipped, and `detail` says why."""

    name: str
    status: Status
    detail: str = ""
    sizes: Sizes = field(default_factory=dict)
    """The input dims at which the check failed, or last ran."""
    node: str | None = None
    proof: Proof | None = None
    """What a pass shows of the outputs."""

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
    shown = [f"{name}={size}" for name, size in itertools.islice(sizes.items(), _SHOWN_DIMS)]
    return ", ".join(shown + ["..."] * (len(sizes) > _SHOWN_DIMS)) or "its static sizes"
