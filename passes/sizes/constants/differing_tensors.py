"""What a second export tells of a folded tensor: which formula gives it at other sizes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.generators.content import is_close
from onnx_mend.passes.sizes.generators.programs import Program
from onnx_mend.passes.sizes.generators.terms import Array


def programs_that_agree(walk: Walk, value: ir.Value, programs: Sequence[Program]) -> list[Program]:
    """The programs that give a folded tensor as the other exports have it, if any of them does."""
    kept = list(programs)
    for observation in walk.problem.evidence.observations if len(kept) > 1 else ():
        twin = observation.pairing and observation.pairing.counterpart(value)
        if twin and twin.content is not None:
            content = twin.content.numpy()
            kept = [it for it in kept if _gives(it, observation.sizes, content)] or kept
    return kept


def _gives(program: Program, sizes: Mapping[str, int], content: Array) -> bool:
    try:
        made = program.term.evaluate(lambda dim: dims.evaluate(dim, sizes))
        made = np.broadcast_to(made, content.shape)
    except (LookupError, ValueError, ZeroDivisionError):  # it does not serve these sizes
        return False
    return is_close(content, made, error=program.error)
