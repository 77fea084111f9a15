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
    """If some program gives a folded tensor as another export has it, those that do not go."""
    kept = list(programs)
    for observation in walk.problem.evidence.observations if len(kept) > 1 else ():
        twin = observation.pairing and observation.pairing.counterpart(value)
        if twin and twin.content is not None:
            content = twin.content.numpy()
            verdicts = [_gives(program, observation.sizes, content) for program in kept]
            if any(verdicts):
                kept = [program for program, gives in zip(kept, verdicts) if gives is not False]
    return kept


def _gives(program: Program, sizes: Mapping[str, int], content: Array) -> bool | None:
    """None if only a run can tell: the program keeps nodes of the graph, or a size is unknown."""
    try:
        made = program.term.evaluate(lambda dim: dims.evaluate(dim, sizes))
        made = np.broadcast_to(made, content.shape)
    except (TypeError, KeyError):
        return None
    except (IndexError, ValueError, ZeroDivisionError):  # it does not serve these sizes
        return False
    return is_close(content, made, error=program.error)
