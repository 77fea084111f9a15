"""A relation between two dims, such as `seq <= 128`."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim


@dataclass(frozen=True)
class Relation:
    """What `node` needs of two dims. `~` means that they broadcast."""

    left: Dim
    relation: Literal["<=", ">=", "==", "~"]
    right: Dim
    node: str | None = None

    @functools.cached_property
    def symbols(self) -> frozenset[str]:
        """The dims that it depends on, by name."""
        return dims.symbols_of(self.left, self.right)

    def holds(self, sizes: Mapping[str, int]) -> bool:
        """Whether it is met at these sizes, which must cover its dims."""
        try:
            left, right = dims.evaluate(self.left, sizes), dims.evaluate(self.right, sizes)
        except ZeroDivisionError:
            return False
        if left == right or self.relation == "==":
            return left == right
        if self.relation == "~":
            return 1 in (left, right)
        return (left < right) == (self.relation == "<=")

    def substitute(self, values: Mapping[str, Dim]) -> Self:
        """The same relation with these dims put in."""
        left, right = (dims.substitute(side, values) for side in (self.left, self.right))
        return dataclasses.replace(self, left=left, right=right)

    def __str__(self) -> str:
        relation = "to broadcast with" if self.relation == "~" else self.relation
        return f"{self.left!r} {relation} {self.right!r}"
