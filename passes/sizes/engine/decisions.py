"""What the solver concludes: answers with their grade, edits, and conflicts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic
from onnx_mend.ir_utils.dims import Dim

if TYPE_CHECKING:
    from onnx_mend.passes.sizes.emitter import Emitter


@dataclass(frozen=True)
class Answer:
    """A size, and why. It is assumed if it has a rule, and forced if it has none."""

    dim: Dim
    rule: str | None = None
    forced_by: ir.Node | None = None


@dataclass(frozen=True)
class Edit:
    """A repair that is decided and not yet made. Without `apply`, it is an assumption alone."""

    diagnostic: Diagnostic
    apply: Callable[[Emitter], None] | None = None


@dataclass(frozen=True)
class Conflict:
    """Why the graph cannot be made right at other sizes, as one set of choices has it."""

    node: ir.Node
    code: str
    message: str
    dims: tuple[Dim, ...] = ()
    hint: str | None = None


class UnrestorableError(Exception):
    """A tensor's content at other sizes cannot be known. The message says why."""
