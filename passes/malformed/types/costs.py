"""What each change of a type costs, and the cheapest types for a graph."""

from __future__ import annotations

import functools
from collections import defaultdict

import onnx_ir as ir
from onnx_ir import DataType

from onnx_mend.ir_utils.graph.nodes import attribute, constant_tensor, is_standard
from onnx_mend.passes.malformed.types import lattice
from onnx_mend.passes.malformed.types.labelling import LabellingProblem
from onnx_mend.passes.malformed.types.lattice import INDEX_TYPES, INTEGER
from onnx_mend.passes.malformed.types.promotion import Promotion, is_retypable, small_constant
from onnx_mend.passes.malformed.types.ties import Tie, declared_type

_NEW_CAST = 100
_RETYPED_NODE = 90
_RETYPED_SCALAR, _RETYPED_TENSOR = 15, 40
_LOSSY, _ROUNDED_CONSTANT = 30, 10
_MOVED_NODE = 12
"""A node before the fault that computes in another type. One outweighs a spared Cast."""
_FALSE_ANNOTATION = 10
_STRAY_DOUBLE = 60
"""An output of no declared type that becomes float64, where the file has another float too."""
_MAY_WRAP = 200
"""A product of mixed operands that is computed in integers, and then read as a float."""
_NO_KERNEL = 400
_OUT_OF_RANGE = 1000
_IMPOSSIBLE = 10**6


def cheapest_types(promotion: Promotion) -> dict[Tie, DataType]:
    """Parts of the graph that no fault touches keep their types."""
    types = {tie: reading.promoted for tie, reading in promotion.readings.items()}
    readers: defaultdict[ir.Value, list[Tie]] = defaultdict(list)
    for tie in types:
        for value, _ in promotion.operands(tie):
            if constant_tensor(value) is None:  # Each reader can have a copy of its own.
                readers[value].append(tie)
    open_ties = _connected_to_faults(promotion, types, readers)
    in_play = {types[tie] for tie in open_ties} | {DataType.FLOAT, *INDEX_TYPES}
    in_play.update(dtype for tie in open_ties for dtype in promotion.readings[tie].written)
    problem: LabellingProblem[Tie, DataType] = LabellingProblem()
    for tie in open_ties:
        candidates = sorted(promotion.readings[tie].candidates & in_play)
        problem.own[tie] = {dtype: _own_cost(promotion, tie, dtype) for dtype in candidates}
    for value, ties in readers.items():
        if (producer := promotion.producers[value]) in problem.own:
            reading = promotion.readings[producer]
            price = _IMPOSSIBLE if reading.is_container else _NEW_CAST
            problem.sets.append(([producer, *ties], price))
            loss = functools.partial(_loss, reading.may_wrap, len(ties))
            problem.pairs += [(producer, tie, loss) for tie in ties]
    return types | problem.solve({tie: types[tie] for tie in open_ties})


def _connected_to_faults(
    promotion: Promotion, types: dict[Tie, DataType], readers: dict[ir.Value, list[Tie]]
) -> list[Tie]:
    pending = [
        tie
        for tie, dtype in types.items()
        if any(types[producer] != dtype for _, producer in promotion.operands(tie))
    ]
    reached = set(pending)
    while pending:
        tie = pending.pop()
        near = [producer for value, producer in promotion.operands(tie) if value in readers]
        near += [reader for value in tie.results for reader in readers.get(value, ())]
        pending += [other for other in near if other not in reached]
        reached.update(near)
    return [tie for tie in types if tie in reached]


def _own_cost(promotion: Promotion, tie: Tie, dtype: DataType) -> int:
    reading = promotion.readings[tie]
    cost = sum(_constant_cost(value, dtype) for value, _ in promotion.operands(tie))
    if is_retypable(tie) and dtype != reading.promoted:
        cost += _RETYPED_NODE + _LOSSY * (not lattice.holds(dtype, reading.promoted))
    elif tie.results and dtype not in reading.written:
        cost += _MOVED_NODE
    if is_retypable(tie) or reading.is_mixed:
        cost += _FALSE_ANNOTATION * any(declared_type(v) not in (None, dtype) for v in tie.results)
    if dtype == DataType.DOUBLE and DataType.FLOAT in reading.written:
        outputs = (value for value in tie.results if value.is_graph_output())
        cost += _STRAY_DOUBLE * any(declared_type(value) is None for value in outputs)
    # A sound node may be meant for another provider, unless a stray float64 has reached it.
    is_open = reading.written != {dtype} or dtype == DataType.DOUBLE
    if is_open and (not promotion.has_kernel(tie, dtype) or is_floor_remainder(tie, dtype)):
        cost += _NO_KERNEL
    if reading.may_wrap and dtype in INDEX_TYPES and tie.node and is_standard(tie.node, "Cast"):
        cost += _MAY_WRAP * (attribute(tie.node, "to") in lattice.FLOATS)
    return cost


def _constant_cost(value: ir.Value, dtype: DataType) -> int:
    tensor = constant_tensor(value)
    if tensor is None or tensor.dtype == dtype:
        return 0
    cost = _RETYPED_SCALAR if tensor.size == 1 else _RETYPED_TENSOR
    cost -= _FALSE_ANNOTATION * (declared_type(value) == dtype)
    if small_constant(value) is None:
        return cost + _loss(False, _LOSSY // _ROUNDED_CONSTANT, tensor.dtype, dtype)
    if lattice.is_exact(tensor, dtype):
        return cost
    return cost + (_ROUNDED_CONSTANT if lattice.is_in_range(tensor, dtype) else _OUT_OF_RANGE)


def _loss(may_wrap: bool, shares: int, source: DataType, target: DataType) -> int:
    """The cost of a conversion beyond its Cast, for one of the readers that share it."""
    if may_wrap and source in INDEX_TYPES and target in lattice.FLOATS:
        return _MAY_WRAP // shares
    if lattice.holds(target, source):
        return 0
    if lattice.category(target) == INTEGER and target not in INDEX_TYPES:
        return _OUT_OF_RANGE
    return max(_LOSSY // shares, 1)


def is_floor_remainder(tie: Tie, dtype: DataType) -> bool:
    """Whether it is a Mod that only integers can compute as it stands."""
    if tie.node is None or not is_standard(tie.node, "Mod"):
        return False
    return dtype in lattice.FLOATS and not attribute(tie.node, "fmod")
