"""Finds the first value at which two models part."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.verification.comparison import Difference, compare_values
from onnx_mend.verification.cost import MAX_VALUE_BYTES, RunCost
from onnx_mend.verification.declared import PLAIN_TYPES
from onnx_mend.verification.results import Feeds, Sizes
from onnx_mend.verification.runner import RunError
from onnx_mend.verification.subject import Subject


def first_divergence(
    first: Subject, second: Subject, output: Difference, feeds: Feeds, sizes: Sizes
) -> tuple[Difference, str | None]:
    """The earliest difference on the way to an output that differs, and the second model's node.

    Values are paired by name. With no pair, the answer is the output itself.
    """
    theirs, ours = _computed(first), _computed(second)
    shared = [name for name, node in ours.items() if name in theirs and _pair(theirs[name], node)]
    found = _differences(first, second, shared, feeds, sizes) | {output.name: output}
    # Going back only through values that differ leaves out names that match by accident.
    reached: set[str] = set()
    pending = [output.name]
    while pending:
        name = pending.pop()
        if name not in reached and name in ours and found.get(name, output) is not None:
            reached.add(name)
            inside = ir.traversal.RecursiveGraphIterator([ours[name]])  # type: ignore[arg-type]
            pending += [value.name or "" for node in inside for value in node.inputs if value]
    for name, node in ours.items():
        if name in reached and (difference := found.get(name)):
            return difference, node.name
    return output, None


def _pair(first: ir.Node, second: ir.Node) -> bool:
    """Whether a shared name is more than chance: exporters number their values alike."""
    reads = [[value.name for value in node.inputs if value] for node in (first, second)]
    return second.op_type != "Constant" and (
        first.op_type == second.op_type or reads[0] == reads[1]
    )


def _computed(subject: Subject) -> dict[str, ir.Node]:
    return {
        value.name: node
        for node in subject.model.graph
        for value in node.outputs
        if value.name and subject.analysis.fact(value).dtype in PLAIN_TYPES
    }


def _differences(
    first: Subject, second: Subject, names: list[str], feeds: Feeds, sizes: Sizes
) -> dict[str, Difference | None]:
    if RunCost(first.analysis).total_bytes(sizes) > MAX_VALUE_BYTES:
        return {}
    runs = []
    for subject in (first, second):
        outputs = {value.name for value in subject.model.graph.outputs}
        path = subject.extended(name for name in names if name not in outputs)
        try:
            runs.append(subject.runner.run(path, feeds))
        except RunError:
            return {}
    return {name: compare_values(name, runs[1][name], runs[0][name]) for name in names}
