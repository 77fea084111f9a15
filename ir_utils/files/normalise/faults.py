"""The faults that loading had to set right before onnx-ir could hold the model.

They stay with the model until the passes `mend-structure` and `mend-opset` judge and report them.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic
from onnx_mend.ir_utils.errors import ModelError

_KEY = "onnx_mend.load_faults"


class Mended(NamedTuple):
    """A fault with one possible remedy, which loading applied."""

    code: str
    node: str | None
    message: str


class Redefinition(NamedTuple):
    """A name with several definitions. Each got a name, and each reader the last one before it."""

    name: str
    versions: tuple[ir.Value, ...]
    """In the file's order."""
    is_ordered: bool
    """Whether the nodes of their graph were sorted, so that their order is evidence."""


@dataclass
class LoadFaults:
    """What was found in one model."""

    is_lenient: bool = False
    """Whether the passes that judge these faults will run."""
    mended: list[Mended] = field(default_factory=list)
    notes: list[Diagnostic] = field(default_factory=list)
    """The changes that mend no fault, and that a user would notice."""
    redefinitions: list[Redefinition] = field(default_factory=list)
    imports: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """For a domain that the model imports at no version or at several: those versions."""
    moved_data: dict[str, str] = field(default_factory=dict)
    """The data files that were found beside the model, by the locations that it gives them."""

    @property
    def has_any(self) -> bool:
        return bool(self.mended or self.redefinitions or self.imports or self.moved_data)

    def leave_to_passes(self, cause: str) -> None:
        """Refuses a fault that loading cannot settle alone, unless a pass is going to."""
        if not self.is_lenient:
            raise ModelError(f"{cause}. Run `onnx-mend repair` on it first.")

    def attach_to(self, model: ir.Model) -> None:
        model.graph.meta[_KEY] = self


def load_faults(model: ir.Model) -> LoadFaults:
    """The faults that no pass has taken yet."""
    faults: LoadFaults = model.graph.meta.get(_KEY) or LoadFaults()
    return faults
