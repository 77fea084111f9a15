"""Makes a target's passes and its pipeline from its record."""

from __future__ import annotations

from onnx_mend.passes.base import Pass
from onnx_mend.passes.targets.check import CheckTarget
from onnx_mend.passes.targets.guard_limits import GuardLimits
from onnx_mend.passes.targets.inline_functions import InlineFunctions
from onnx_mend.passes.targets.input_defaults import DropInputDefaults
from onnx_mend.passes.targets.legalize import Legalize
from onnx_mend.passes.targets.raise_opset import RaiseOpset
from onnx_mend.passes.targets.raw_tensors import RawTensors
from onnx_mend.passes.targets.size_gaps import SIZE_ARITHMETIC
from onnx_mend.passes.targets.target import Target


def assemble(target: Target, middle: str, *own: type[Pass]) -> tuple[tuple[type[Pass], ...], str]:
    """`middle` is the pipeline of the steps. One of `own` takes the place of a step's pass."""
    first = [kind.of(target) for kind in (InlineFunctions, RaiseOpset)]
    guard, raw = GuardLimits.of(target), RawTensors.of(target)
    # The steps and the guard compute sizes too, so that arithmetic is seen to after them.
    sizes = [] if target.needs_static_shapes else [f"{target.name}-{SIZE_ARITHMETIC.name}"]
    last = [guard.name, *sizes, "remove-dead-code", raw.name]
    names = [*(kind.name for kind in first), middle, *last]
    check = CheckTarget.of(target, legalization=",".join(names))
    steps = {
        it.name: it for it in (*(Legalize.of_step(target, step) for step in target.steps), *own)
    }
    passes = (*first, *steps.values(), guard, raw, DropInputDefaults.of(target), check)
    return passes, f"{check.legalization},{check.name}{{legalize=false}}"
