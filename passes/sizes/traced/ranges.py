"""The range that dynamo records for each dynamic dim. A Python `if` on the size narrows it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.graph.nodes import (
    computed_values,
    produced_by,
    required_inputs,
    standard_nodes,
)
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.rules.dynamic_exports import SAME_BRANCH
from onnx_mend.passes.sizes.evidence.dim_roles import read_roles
from onnx_mend.passes.sizes.evidence.pins import ROUND_SIZE
from onnx_mend.passes.sizes.slots import ENDLESS
from onnx_mend.passes.sizes.traced.requirements import required_limits
from onnx_mend.passes.sizes.traced.suspicion import Suspicion

_PROGRAM = "pkg.torch.export.ExportedProgram"
_RANGE = re.compile(r"[{ ](s\d+): VR\[(\d{1,19}), (\d{1,19}|int_oo)\]")
_INDEXING = ("Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND")


class Range(NamedTuple):
    """The sizes of an input's axis for which every test in the source comes out as it did."""

    value: ir.Value
    axis: int
    least: int
    most: int


def recorded_ranges(model: ir.Model) -> list[Range]:
    """Call it before any input is changed: the record has their order, and not their names."""
    record, inputs = model.graph.metadata_props, required_inputs(model)
    found = _RANGE.findall(record.get(f"{_PROGRAM}.range_constraints", ""))
    if record.get(f"{_PROGRAM}.graph_signature", "").count(": USER_INPUT") != len(inputs):
        return []
    return [
        Range(value, axis, int(least), ENDLESS if most == "int_oo" else int(most))
        for (value, axis), (_, least, most) in zip(_recorded_axes(inputs, len(found)), found)
    ]


def _recorded_axes(inputs: Sequence[ir.Value], count: int) -> list[tuple[ir.Value, int]]:
    """Axes of one name may share an entry. If only some do, just those before them are certain."""
    axes = [
        (dim.value, value, axis)
        for value in inputs
        for axis, dim in enumerate(value.shape or ())
        if not isinstance(dim, int)
    ]
    names = [name for name, _, _ in axes]
    firsts = [it for at, it in enumerate(axes) if names.index(it[0]) == at]
    if len(firsts) < count < len(axes):
        return [it[1:] for it, first in zip(axes, firsts) if it is first]
    return [it[1:] for it in {len(firsts): firsts, len(axes): axes}.get(count, ())]


def narrowed_ranges(analysis: ShapeAnalysis, ranges: Sequence[Range]) -> Iterator[Suspicion]:
    """Each end of a range that the graph does not account for.

    PyTorch's own tests bound a batch too, as when it sorts the strides of an expanded tensor.
    """
    for value, axis, least, most in ranges:
        name = dims.symbol_name((analysis.fact(value).shape or ())[axis])
        reader = next(iter(value.consumers()), None)
        is_narrow = least > 2 or most < ENDLESS  # 0 and 1 are left out of most exports
        if not is_narrow or not name or not reader:
            continue
        if "batch" in name.lower() or name in read_roles(analysis).batches:
            continue
        size, ends = dims.symbol(name), []
        if most < ENDLESS and not _fails_at(analysis, name, most + 1):
            ends.append(Limit(size, "<=", most, reader.name))
        if least > 2 and not _is_too_short(analysis, name, least - 1):
            ends.append(Limit(size, ">=", least, reader.name))
        for end in ends:
            message = f"dynamo followed the source only where {end.in_words()}"
            yield Suspicion(reader, "traced-branch", SAME_BRANCH, message, [size], end)


def _fails_at(analysis: ShapeAnalysis, name: str, size: int) -> bool:
    caps = (it for it in required_limits(analysis) if it.relation == "<=" and it.symbols == {name})
    return not all(it.holds({name: size}) for it in caps)


def _is_too_short(analysis: ShapeAnalysis, name: str, size: int) -> bool:
    """Whether an index needs one step more, or an axis shrinks to 1, which PyTorch treats apart."""
    graph = analysis.model.graph
    indices = [node.inputs[1] for node in standard_nodes(graph, _INDEXING)]
    indices += [source.inputs[0] for it in indices if (source := produced_by(it, "Expand"))]
    if any(size in (analysis.fact(it).ints or ()) for it in indices):
        return True
    lengths = {it for value in computed_values(graph) for it in analysis.fact(value).shape or ()}
    sizes = dict.fromkeys(analysis.input_symbols, ROUND_SIZE) | {name: size}
    own = (it for it in lengths if name in dims.symbols_of(it) and analysis.is_resolved(it))
    return not all(Limit(it, ">=", 2).holds(sizes) for it in own)
