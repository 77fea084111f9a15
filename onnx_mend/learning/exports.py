"""Reads a static ONNX export as a trace, and puts formulas in the places of its numbers."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Severity
from onnx_mend.ir_utils.files import ModelSource, load_model
from onnx_mend.ir_utils.graph.nodes import constant_tensor, is_standard, optional_input
from onnx_mend.ir_utils.pairing import digest
from onnx_mend.ir_utils.rewriting.inlining import inline_functions
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.learning.drafts import CannotLearn, Draft
from onnx_mend.learning.emitting import emit
from onnx_mend.learning.families import NumberPlace
from onnx_mend.learning.formulas import Formula, Number, Sizes, leaf
from onnx_mend.learning.outline import Outline
from onnx_mend.learning.traces import TO_THE_END, Made, ProgramTrace, Shape, Step
from onnx_mend.learning.windows import with_run_time_attributes

MOST_ENTRIES = 12
"""A larger constant is a weight or a folded tensor, and no list of numbers."""

_NUMERIC = (ir.AttributeType.INT, ir.AttributeType.INTS, ir.AttributeType.FLOAT)
_AXES_OF_SLICE = 3


@dataclass(frozen=True)
class Exported:
    """The program of a trace. To save memory, the export is made again when it is needed."""

    export: Callable[[], ModelSource]
    tensors: int
    """Stands for the contents of all the large constants."""


def trace_of(export: Callable[[], ModelSource], sizes: Sizes) -> ProgramTrace:
    """The trace of an export whose inputs have static shapes."""
    model = _plain(export())
    analysis = ShapeAnalysis(model).run()
    names: dict[ir.Value | None, Hashable] = {it: it.name for it in model.graph.inputs}
    steps, tensors = [], []
    for index, node in enumerate(_operations(model)):
        constants = [constant_tensor(value) for value in node.inputs]
        tensors += [digest(it) for it in constants if it is not None and not _is_literal(it)]
        reads = tuple(names.get(value) for value in node.inputs)
        numbers = tuple(number for _, listed in _literals(node) for number in listed)
        shapes = tuple(_shape(analysis, value) for value in node.outputs)
        name, idle = node.name or "", _idle(node)
        steps.append(Step(node.op_type, _form(node), name, reads, numbers, shapes, idle))
        names |= {value: Made(index, place) for place, value in enumerate(node.outputs)}
    inputs = {names[it]: _shape(analysis, it) for it in model.graph.inputs}
    outputs = tuple(names.get(it) for it in model.graph.outputs)
    return ProgramTrace(sizes, inputs, steps, outputs, Exported(export, hash(tuple(tensors))))


def with_formulas(
    base: ProgramTrace, formulas: Mapping[NumberPlace, Formula], outline: Outline
) -> Draft:
    """The base's export, with the outline's input dims. Its annotations are still the old ones."""
    model = _plain(base.program.export())
    outline.name_dims(model)
    rewriter, found = Rewriter(model), []
    for index, node in enumerate(list(_operations(model))):
        numbers, places = base.steps[index].numbers, itertools.count()
        attributes, told = {}, []
        for where, listed in list(_literals(node)):
            own = [NumberPlace(index, next(places)) for _ in listed]
            entries = [formulas.get(it) or leaf(numbers[it.number]) for it in own]
            changed = [it for it in own if it in formulas]
            told += [f"{numbers[it.number]:.7g} -> {formulas[it]}" for it in changed]
            if changed and isinstance(where, int):
                _set_operand(rewriter.before(node), node, where, entries)
            elif changed and isinstance(where, str):
                attributes[where] = entries
        if attributes:
            try:
                with_run_time_attributes(rewriter.before(node), node, attributes)
            except CannotRewrite as error:
                raise CannotLearn(f"{', '.join(told)}, but {error}", node.name) from error
        found += [_finding(node, told)] if told else []
    rewriter.finish()
    return Draft(model, found)


def _finding(node: ir.Node, told: Sequence[str]) -> Diagnostic:
    return Diagnostic(
        code="learned-number",
        severity=Severity.REPAIR,
        grade=Grade.FORCED,
        node=node.name,
        message=", ".join(dict.fromkeys(told)),
    )


def _set_operand(rewriter: Rewriter, node: ir.Node, index: int, entries: list[Formula]) -> None:
    old = constant_tensor(node.inputs[index])
    assert old is not None
    sizes = [it.dim for it in entries if it.dim is not None]
    if old.dtype == ir.DataType.INT64 and len(old.shape) == 1 and len(sizes) == len(entries):
        new = rewriter.builder.shape(sizes)
    else:
        parts = [emit(rewriter, it, old.dtype) for it in entries]
        new = parts[0]
        if len(old.shape):
            new = rewriter.add("Concat", *(rewriter.unsqueeze(it, 0) for it in parts), axis=0)
        if len(old.shape) > 1:
            new = rewriter.add("Reshape", new, rewriter.constant(old.shape.numpy()))
    rewriter.set_input(node, index, new)


def _plain(source: ModelSource) -> ir.Model:
    """TorchScript shuffles a Pad's numbers through ten nodes. With those, none could be idle."""
    model = load_model(source)
    inline_functions(model)
    rewriter = Rewriter(model)
    for node in [it for it in model.graph if is_standard(it, "Pad")]:
        pads = optional_input(node, 1)
        if pads is not None and constant_tensor(pads) is None and rewriter.fact(pads).ints:
            rewriter.set_input(node, 1, rewriter.constant(rewriter.fact(pads).ints or ()))
    rewriter.finish()
    return model


def _operations(model: ir.Model) -> Iterator[ir.Node]:
    return (node for node in model.graph if not is_standard(node, "Constant"))


def _is_literal(tensor: ir.TensorProtocol) -> bool:
    return tensor.size <= MOST_ENTRIES and tensor.dtype.numpy().kind in "iuf"


def _literals(node: ir.Node) -> Iterator[tuple[int | str, list[Number]]]:
    """The numbers of each small constant operand, and of each attribute."""
    for index, value in enumerate(node.inputs):
        if (tensor := constant_tensor(value)) is not None and _is_literal(tensor):
            yield index, tensor.numpy().ravel().tolist()
    for name, attribute in sorted(node.attributes.items()):
        if attribute.type in _NUMERIC:
            yield name, np.ravel(attribute.value).tolist()


def _form(node: ir.Node) -> Hashable:
    lengths = tuple((where, len(listed)) for where, listed in _literals(node))
    texts = (it.value for it in node.attributes.values() if it.type == ir.AttributeType.STRING)
    axes = dict(_literals(node)).get(_AXES_OF_SLICE, ()) if is_standard(node, "Slice") else ()
    return node.domain, lengths, tuple(texts), tuple(axes)


def _shape(analysis: ShapeAnalysis, value: ir.Value) -> Shape:
    return tuple(it if isinstance(it, int) else math.nan for it in analysis.fact(value).shape or ())


def _idle(node: ir.Node) -> functools.partial[list[Number]] | None:
    literals = dict(_literals(node))
    if is_standard(node, "Pad") and 1 in literals:
        return functools.partial(_idle_pad, literals)
    if is_standard(node, "Slice") and {1, 2, _AXES_OF_SLICE} <= literals.keys():
        return functools.partial(_idle_slice, literals)
    return None


def _idle_pad(literals: Mapping[int | str, list[Number]], shape: Shape) -> list[Number]:
    return [it * (where != 1) for where, listed in literals.items() for it in listed]


def _idle_slice(literals: Mapping[int | str, list[Number]], shape: Shape) -> list[Number]:
    ends = [
        TO_THE_END if end < 0 else end if end >= TO_THE_END else shape[int(axis)]
        for end, axis in zip(literals[2], literals[_AXES_OF_SLICE])
    ]
    idle: dict[int | str, Sequence[Number]] = {
        **literals,
        1: [0] * len(ends),
        2: ends,
        4: [1] * len(ends),
    }
    return [it for where in literals for it in idle[where]]
