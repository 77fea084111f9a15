"""Conflicts that only say how the dims of different inputs belong together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.inputs.interface import is_generated
from onnx_mend.passes.sizes.engine.plan import Conflict
from onnx_mend.passes.sizes.engine.state import SolveState
from onnx_mend.passes.sizes.problem import Problem


def accept(problem: Problem, state: SolveState, conflicts: Sequence[Conflict]) -> list[Conflict]:
    """Takes each conflict such as `total == past + seq` as a limit, and returns the others."""
    sample, remaining = state.equations.sample, []
    for conflict in conflicts:
        if conflict.code != "size-conflict" or len(conflict.dims) != 2:
            remaining.append(conflict)
            continue
        if sample.agree(*conflict.dims):  # by a relation that was accepted just now
            continue
        both_ways = (conflict.dims, conflict.dims[::-1])
        pair = next((pair for pair in both_ways if _may_follow(problem, state, *pair)), None)
        if pair is None:
            remaining.append(conflict)
        elif _are_meant_apart(problem, pair):
            remaining.append(replace(conflict, hint="if they are one dim, give them one name"))
        else:
            sample.relate(str(pair[0]), pair[1])
            state.relations[pair[0]] = (pair[1], conflict.node)
    return remaining


def _may_follow(problem: Problem, state: SolveState, symbol: Dim, dim: Dim) -> bool:
    name, others, sample = dims.symbol_name(symbol), dims.symbols_of(dim), state.equations.sample
    if name in (None, *others) or not others or sample.is_related(dim) or sample.is_related(symbol):
        return False
    if sample.covers(symbol, dim) and sample.at(symbol) != sample.at(dim):
        return False
    declared = ({str(dim) for dim in value.shape or ()} for value in problem.model.graph.inputs)
    # An input's own sides vary apart, but its keys may be its queries and a cache.
    return not any(name in names and others <= names for names in declared)


def _are_meant_apart(problem: Problem, pair: Sequence[Dim]) -> bool:
    """Someone who asked for two dims under two names wants them to vary apart."""
    names = [dims.symbol_name(dim) for dim in pair]
    return all(name in problem.frozen and not is_generated(name) for name in names)
