"""Finds the first value at which two models part."""

from __future__ import annotations

from collections.abc import Iterable

import onnx
import onnx_ir as ir

from onnx_mend.execution.errors import RunError
from onnx_mend.execution.workers import Outputs
from onnx_mend.ir_utils.graph.nodes import constant_tensor
from onnx_mend.ir_utils.pairing import Pairing
from onnx_mend.verification.comparison import Difference, compare_values
from onnx_mend.verification.cost import MAX_VALUE_BYTES, RunCost
from onnx_mend.verification.models import PLAIN_TYPES, Executable, ModelUnderTest
from onnx_mend.verification.results import Feeds, Sizes

_MOST_SHOWN_NUMBERS = 6


def first_divergence(
    first: ModelUnderTest, second: ModelUnderTest, output: Difference, feeds: Feeds, sizes: Sizes
) -> tuple[Difference, str | None]:
    """The earliest difference on the way to an output that differs, and the second model's node.

    With no values that pair, the answer is the output itself.
    """
    found = _differences(first, second, feeds, sizes) | {output.name: output}
    producers = {it.name: node for node in second.model.graph for it in node.outputs if it.name}
    # Going back only through values that differ leaves out those that were paired by accident.
    reached: set[str] = set()
    pending = [output.name]
    while pending:
        name = pending.pop()
        if name not in reached and name in producers and found.get(name, output) is not None:
            reached.add(name)
            inside = ir.traversal.RecursiveGraphIterator([producers[name]])  # type: ignore[arg-type]
            pending += [value.name or "" for node in inside for value in node.inputs if value]
    for name, node in producers.items():
        if name in reached and (difference := found.get(name)):
            return difference, node.name
    return output, None


def differing_constant(
    first: ModelUnderTest, second: ModelUnderTest, name: str | None
) -> str | None:
    """Describes a constant that a node of the second model reads, and the first has otherwise."""
    if (node := second.node_named(name)) is None:
        return None
    pairing = Pairing(second.model, first.model)
    for index, value in enumerate(node.inputs):
        own, twin = constant_tensor(value), pairing.operand(node, index)
        if own is None or twin is None or twin.content is None:
            continue
        if found := compare_values("", own.numpy(), twin.content.numpy()):
            if max(own.size, twin.content.size) > _MOST_SHOWN_NUMBERS:
                return f"a constant that {found.reason}"
            return f"{own.numpy()!s}, where the other export has {twin.content.numpy()!s}"
    return None


def _paired_names(first: ModelUnderTest, second: ModelUnderTest) -> dict[str, str]:
    """For computed values of the second model, the first's: by place in the graph, or by name."""
    theirs = {it.name: it for node in first.model.graph for it in node.outputs}
    by_place = Pairing(second.model, first.model).values
    names = {}
    for value in (it for node in second.model.graph for it in node.outputs if it.name):
        twin = by_place.get(value)
        if twin is None and _read_alike(value, theirs.get(value.name)):
            twin = theirs[value.name]
        if twin is not None and twin.name and twin.producer() is not None:
            types = {second.analysis.fact(value).dtype, first.analysis.fact(twin).dtype}
            if types <= PLAIN_TYPES:
                names[value.name or ""] = twin.name
    return names


def _read_alike(value: ir.Value, namesake: ir.Value | None) -> bool:
    """Whether a shared name is more than chance: exporters number their values alike."""
    own, other = value.producer(), namesake.producer() if namesake else None
    if own is None or other is None or own.op_type == "Constant":
        return False
    reads = [[it.name for it in node.inputs if it] for node in (own, other)]
    return own.op_type == other.op_type or reads[0] == reads[1]


def _differences(
    first: ModelUnderTest, second: ModelUnderTest, feeds: Feeds, sizes: Sizes
) -> dict[str, Difference | None]:
    names = _paired_names(first, second)
    if RunCost(first.analysis).total_bytes(sizes) > MAX_VALUE_BYTES:
        return {}
    try:
        expected, actual = values_of(first, names.values(), feeds), values_of(second, names, feeds)
    except RunError:
        return {}
    return {own: compare_values(own, actual[own], expected[twin]) for own, twin in names.items()}


def values_of(tested: ModelUnderTest, names: Iterable[str], feeds: Feeds) -> Outputs:
    """The outputs of a run, and beside them these inner values."""
    outputs = {value.name for value in tested.model.graph.outputs}
    shown = (onnx.ValueInfoProto(name=it) for it in dict.fromkeys(names) if it not in outputs)
    return Executable(tested.image.extended(onnx.GraphProto(output=shown)), tested.runner).run(
        feeds
    )
