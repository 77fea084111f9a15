"""Signs in the outputs' dims that a consistent graph is still not the one that was meant."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.passes.sizes.engine.decisions import Answer
from onnx_mend.passes.sizes.engine.walk import Trial
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.origins.readings import POURED

BY_CHANCE = "an output's static dim that equals the input's does so by chance"

_SMALLEST_TELLING_SIZE = 4


def judge_output(trial: Trial, output: ir.Value) -> None:
    """Adds the conflicts and assumptions that an output's shape shows."""
    _refuse_poured_batch(trial, output)
    node, shape = output.producer(), trial.fact(output).shape or ()
    units = [dim for dim in trial.judge.frozen_dims if trial.sample.is_unit(dim)]
    if node is not None and units and shape[:1] == (1,) and trial.is_constant(output):
        one_row = (f"{output.name}, axis 0", 1, Answer(1, BY_CHANCE))
        trial.repair(node, "baked-count", [one_row], None, units)
    for source in trial.model.graph.inputs:
        own = trial.fact(source).shape or ()
        stuck = {
            axis: dim
            for axis, (dim, size) in enumerate(zip(own, shape))
            if len(own) == len(shape) and trial.is_frozen(dim) and dim not in shape
            if size == trial.sample.at(dim) >= _SMALLEST_TELLING_SIZE
        }
        if node is not None and len(stuck) > 1 and not trial.problem.overrides:
            names = " and ".join(map(str, stuck.values()))
            message = f"output {output.name!r} keeps the export's {names}, and nothing shows why"
            hint = "if that is meant, say so with --set on the node that gives the size"
            trial.refuse(node, "size-unresolved", message, *stuck.values(), hint=hint)
            return
        if node is not None and len(stuck) == 1:
            ((axis, dim),) = stuck.items()
            change = (f"{output.name}, axis {axis}", shape[axis], Answer(shape[axis], BY_CHANCE))
            trial.repair(node, "baked-count", [change], None, [dim])
            return


def _refuse_poured_batch(trial: Trial, output: ir.Value) -> None:
    """An output such as `[1, batch*n]` has its batch in the wrong axis."""
    shape, node = trial.fact(output).shape or (), output.producer()
    is_open = any(POURED in choices for choices in trial.progress.choices.values())
    for axis, dim in enumerate(shape):
        factors = layout.factors_of(dim)
        units = [f for f in factors if dims.symbol_name(f) and trial.sample.is_unit(f)]
        # The search could hide a conflict by pouring, so it is held to more than the first reading.
        is_poured = len(factors) > 1 and units and (1 in shape[:axis] or trial.progress.picks)
        if node is not None and is_poured and (is_open or trial.is_frozen(*units)):
            message = f"output {output.name!r} has {units[0]} poured into another axis"
            trial.refuse(node, "size-conflict", message, units[0])
