"""The pass that judges what loading had to set right: order, names and values defined twice."""

from __future__ import annotations

import itertools
from collections import deque
from dataclasses import dataclass
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Severity
from onnx_mend.ir_utils.files.carried import repeated_keys
from onnx_mend.ir_utils.files.normalise.faults import Redefinition, load_faults
from onnx_mend.ir_utils.graph.nodes import RANDOM, all_nodes, constant_tensor, is_used, subgraphs
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.malformed.choices import choose
from onnx_mend.passes.rules.malformed import FIRST_DEFINITION, LAST_DEFINITION, UPDATE_IN_PLACE
from onnx_mend.passes.rules.runnable import DATA_BESIDE_MODEL

_CODE = "value-redefined"


@dataclass
class MendStructure(Pass):
    """Reports unsorted nodes, shared names and faulty imports, and settles values defined twice."""

    name: ClassVar[str] = "mend-structure"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        """onnx-ir cannot hold these faults, so loading has left a record of them."""
        faults = load_faults(model)
        for it in faults.mended:
            context.report(
                Diagnostic(
                    code=it.code,
                    severity=Severity.REPAIR,
                    grade=Grade.FORCED,
                    node=it.node,
                    message=it.message,
                )
            )
        for old, new in faults.moved_data.items():
            message = f"the data file {old!r} is named with an old folder -> {new!r}"
            context.report_assumed("external-location", None, message, DATA_BESIDE_MODEL)
        faults.moved_data = {}
        redefinitions, faults.mended, faults.redefinitions = faults.redefinitions, [], []
        equality = _Equality()
        for redefinition in redefinitions:
            _settle(redefinition, equality, context)
        return _mend_metadata(model.metadata_props, context) or bool(redefinitions)


def _mend_metadata(metadata: dict[str, str], context: PassContext) -> bool:
    """The checker rejects a key that the model's own metadata repeats."""
    repeated = repeated_keys(metadata)
    for disguised, key in repeated.items():
        value, remedy = metadata.pop(disguised), "once"
        if value != metadata[key]:
            free = next(it for n in itertools.count(2) if (it := f"{key}.{n}") not in metadata)
            metadata[free], remedy = value, repr(free)
        message = f"the metadata has the key {key!r} twice -> {remedy}"
        context.report_repair("repeated-metadata", None, message)
    return bool(repeated)


def _settle(it: Redefinition, equality: _Equality, context: PassContext) -> None:
    first, *later = it.versions
    node = later[0].producer()
    name = None if node is None else node.name
    fault = f"{it.name!r} is defined {len(it.versions)} times"
    if all(equality.holds(first, other) for other in later):
        return context.report_repair(_CODE, node, f"{fault}, with equal results -> separated")
    if node is not None and it.is_ordered and not any(map(is_used, later)):
        return context.report_repair(_CODE, node, f"{fault}, and only the first is read -> renamed")
    if it.is_ordered and all(itertools.starmap(_feeds, itertools.pairwise(it.versions))):
        message = f"{fault}, each from the one before -> a name for each"
        if all(len(value.uses()) + value.is_graph_output() == 1 for value in it.versions):
            return context.report_repair(_CODE, node, message)  # else a definition would be dead
        return context.report_assumed(_CODE, name, message, UPDATE_IN_PLACE)
    meanings = {
        LAST_DEFINITION: f"{_origin(it.versions[-1], 'last')} replaces it for what follows",
        FIRST_DEFINITION: f"{_origin(first, 'first')} holds throughout",
    }
    rule = choose(context, _CODE, name, f"{fault}, with different results", meanings)
    if rule is FIRST_DEFINITION:
        _redirect(later, first)
    elif rule is LAST_DEFINITION and node is None:  # initializers have no readers between them
        _redirect([first], later[-1])


def _origin(value: ir.Value, place: str) -> str:
    if (node := value.producer()) is not None:
        return f"the result of {node.name!r}"
    return "the input" if value.is_graph_input() else f"the {place} initializer"


def _redirect(values: list[ir.Value], chosen: ir.Value) -> None:
    for value in filter(is_used, values):
        if (graph := value.graph) is not None:
            Rewriter(ir.Model(graph, ir_version=10)).replace(value, chosen)
            graph.sort()


def _feeds(earlier: ir.Value, later: ir.Value) -> bool:
    """Whether `later` is computed from `earlier`, also by way of its node's bodies."""
    if (producer := later.producer()) is None:
        return False
    goals = {producer, *(node for body in subgraphs(producer) for node in all_nodes(body))}
    pending, seen = deque([earlier]), set()
    while pending:
        for node in pending.popleft().consumers():
            if node in goals:
                return True
            if node not in seen:
                seen.add(node)
                pending += node.outputs
    return False


class _Equality:
    """Whether two values are computed alike. A converter may repeat a whole chain of nodes."""

    def __init__(self) -> None:
        self._equal: set[tuple[ir.Value, ir.Value]] = set()

    def holds(self, first: ir.Value, second: ir.Value) -> bool:
        pending, seen = [(first, second)], set()
        while pending:
            pair = pending.pop()
            if pair[0] is pair[1] or pair in seen or pair in self._equal:
                continue
            seen.add(pair)
            if (sources := _paired_sources(*pair)) is None:
                return False
            pending += sources
        self._equal |= seen
        return True


def _paired_sources(first: ir.Value, second: ir.Value) -> list[tuple[ir.Value, ir.Value]] | None:
    """The pairs that must be equal for these two to be. None if they differ anyway."""
    one, other = constant_tensor(first), constant_tensor(second)
    if one is not None and other is not None:
        return [] if _content(one) == _content(other) else None
    a, b = first.producer(), second.producer()
    if a is None or b is None or first.index() != second.index() or _call(a) != _call(b):
        return None
    if a.op_type in RANDOM:
        return None
    return [(x, y) for x, y in zip(a.inputs, b.inputs) if x is not None and y is not None]


def _content(tensor: ir.TensorProtocol) -> object:
    is_text = tensor.dtype == ir.DataType.STRING
    return (
        tensor.dtype,
        tensor.shape.numpy(),
        tensor.numpy().tolist() if is_text else tensor.tobytes(),
    )


def _call(node: ir.Node) -> object:
    """Bodies are compared by identity, so nodes that have them differ."""
    attributes = {
        name: _content(held.value) if isinstance(held.value, ir.TensorProtocol) else held.value
        for name, held in node.attributes.items()
    }
    references = {name: held.ref_attr_name for name, held in node.attributes.items()}
    given = [value is None for value in node.inputs]
    return node.op_identifier(), attributes, references, given, len(node.outputs)
