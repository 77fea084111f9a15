"""The pass that writes what the analysis knows into the model."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.dims.probes import Sample
from onnx_mend.ir_utils.graph.annotations import claimed_dims, is_made_up
from onnx_mend.ir_utils.graph.nodes import computed_values, is_standard, standard_nodes
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.axes_apart import AxesApart
from onnx_mend.ir_utils.shapes.doubts import doubts_about
from onnx_mend.passes.base import Pass, PassContext

MAX_EXPRESSION_TEXT = 60
"""The longest formula that is declared. A longer one gets a name."""

_SELECTORS = ("Compress", "NonMaxSuppression", "NonZero", "Unique")  # their lengths follow the data
_LAYER_NORMS = ({"LayerNormalization"}, {"ReduceMean", "Sub"})  # what reads their input


def _is_named(label: int | ir.SymbolicDim) -> bool:
    return isinstance(label, ir.SymbolicDim) and label.value is not None


@dataclass
class Annotate(Pass):
    """Writes each value's type, rank and dims, as numbers or expressions that onnx-ir can parse."""

    name: ClassVar[str] = "annotate"
    preserves_analysis: ClassVar[bool] = True
    for_compiler: bool = False
    """Whether to spell each dim in one way, even where that slows onnxruntime down."""

    def run(self, model: ir.Model, context: PassContext) -> bool:
        """A value of which the analysis knows nothing keeps the annotation that it has."""
        analysis = context.analysis(model)
        values = computed_values(model.graph)
        writer = _Writer(analysis, values, context)
        if not self.for_compiler:
            writer.respelt = _operands_to_keep_unfused(model.graph, analysis)
        outputs = [value for value in model.graph.outputs if not value.is_graph_input()]
        changes = [writer.annotate(value, is_result=True) for value in outputs]
        results = set(outputs)
        changes += [writer.annotate(v, is_result=False) for v in values if v not in results]
        return any(changes)


def _operands_to_keep_unfused(graph: ir.Graph, analysis: ShapeAnalysis) -> set[ir.Value]:
    """An operand of each Add that our annotations would let onnxruntime fuse with its layer norm.

    The fused CPU kernel is slower than the two nodes. It is chosen if both operands have three
    axes, with dims that are spelt alike. Where the file already says so, nothing is changed.
    """
    operands = set()
    for add in standard_nodes(graph, ("Add",)):
        readers = {reader.op_type for reader in add.successors()}
        shapes = {analysis.fact(value).shape or () for value in add.inputs}
        given = [value for value in add.inputs if value is not None]
        if readers not in _LAYER_NORMS or len(given) != 2 or list(map(len, shapes)) != [3]:
            continue
        first, second = (value.shape for value in given)
        if first and first == second and first.is_dynamic() and not first.has_unknown_dim():
            continue
        inner = [it for it in given if it.producer() is not None and not it.is_graph_output()]
        operands.update(sorted(inner, key=lambda value: len(value.uses()))[:1])
    return operands


class _Writer:
    def __init__(
        self, analysis: ShapeAnalysis, values: list[ir.Value], context: PassContext
    ) -> None:
        self._sound = context.sound_analysis(analysis.model)
        self._analysis, self._doubts = analysis, doubts_about(analysis)
        # A dim that we made dynamic never ran at 0, and is meant as the formula says.
        self._when_empty = {} if context.restored.baked else self._doubts.when_empty
        self._labels: dict[Dim, int | ir.SymbolicDim] = {}
        self._own_names: dict[Dim, str] = {}
        self._meanings: dict[str, Dim] = {}
        self._equal = {(c.left, c.right) for c in analysis.constraints if c.kind == "equal"}
        kept = (value.shape for value in values if analysis.fact(value).shape is None)
        self._taken = {
            *analysis.input_symbols,
            *(str(dim) for shape in kept for dim in shape or ()),
        }
        self._unknown_count = 0
        self.respelt: set[ir.Value] = set()
        """The values whose first dynamic dim is to be written as `1*(batch)`."""

    def annotate(self, value: ir.Value, is_result: bool) -> bool:
        fact, is_modified = self._analysis.fact(value), False
        if fact.dtype is not None and value.dtype != fact.dtype:
            value.type, is_modified = ir.TensorType(fact.dtype), True
        if fact.shape is None or not isinstance(value.type, ir.TensorType):
            return is_modified
        old = (
            value.shape if value.shape is not None and len(value.shape) == len(fact.shape) else None
        )
        if is_result and old is not None:
            claims = claimed_dims(value, len(old), self._analysis.input_symbols)
            stems = (f"{value.name}_dim{axis}" for axis in range(len(old)))
            labels = list(map(self._result_label, fact.shape, old, claims, stems))
        else:
            labels = list(map(self._label, fact.shape))
        others = self._labels_apart(value, fact.shape)
        others |= dict.fromkeys(self._withheld_axes(value, fact.shape), ir.SymbolicDim(None))
        for axis, label in others.items():
            if not is_result or old is None or old[axis] != labels[axis]:
                labels[axis] = label
        if value in self.respelt:
            for axis in [axis for axis, it in enumerate(labels) if _is_named(it)][:1]:
                labels[axis] = ir.SymbolicDim(f"1*({labels[axis]})")
        if old is not None and list(map(str, old)) == list(map(str, labels)):
            return is_modified
        denotations = None if old is None else [old.get_denotation(a) for a in range(len(old))]
        value.shape = ir.Shape(labels, denotations=denotations)
        return True

    def _withheld_axes(self, value: ir.Value, shape: Sequence[Dim]) -> set[int]:
        """The axes on which we add no claim: it may be false, or the checker may think so."""
        doubts = self._doubts
        disputed = range(len(shape)) if doubts.onnx_fails else doubts.by_onnx.get(value, set())
        numbers = {axis for axis in disputed if isinstance(shape[axis], int)}
        return numbers | self._when_empty.get(value, set())

    def _labels_apart(self, value: ir.Value, shape: Sequence[Dim]) -> dict[int, ir.SymbolicDim]:
        """Names of their own for the dims that change if input axes of one name differ.

        Runtimes fold numbers and share buffers on our word. Where the graph lines such axes up,
        their name stays, as it does in ONNX's own inference.
        """
        apart = self._sound
        if not isinstance(apart, AxesApart):
            return {}
        true = apart.fact(value).shape
        if true is None or len(true) != len(shape):
            return dict.fromkeys(range(len(shape)), ir.SymbolicDim(None))
        labels = {}
        for axis, (dim, own) in enumerate(zip(shape, true)):
            if isinstance(dim, int):
                may_change = own != dim
            elif self._analysis.is_resolved(dim) and not apart.is_resolved(own):
                may_change = bool(apart.unrelated)
            else:
                is_input_axis = value.is_graph_output() and dims.symbol_name(own)
                may_change = not is_input_axis and bool(apart.unrelated & apart.twins_in(own))
            if may_change:
                if own not in self._own_names:
                    self._own_names[own] = self._new_name(None)
                labels[axis] = ir.SymbolicDim(self._own_names[own])
        return labels

    def _label(self, dim: Dim, stem: str | None = None) -> int | ir.SymbolicDim:
        """A formula that cannot be shown is named after `stem`, an axis of an output."""
        if isinstance(dim, int):
            return dim
        if dim not in self._labels:
            stem = stem if self._analysis.is_resolved(dim) else None
            self._labels[dim] = ir.SymbolicDim(self._text(dim) or self._new_name(stem))
        return self._labels[dim]

    def _text(self, dim: dims.Expr) -> str | None:
        if not self._analysis.is_resolved(dim) or any(name.startswith("?") for name in dim.symbols):
            return None
        is_readable = (
            all(map(str.isidentifier, dim.symbols)) and len(str(dim)) <= MAX_EXPRESSION_TEXT
        )
        return str(dim) if is_readable or dims.symbol_name(dim) else None

    def _new_name(self, stem: str | None) -> str:
        if stem and stem.isidentifier() and stem not in self._taken:
            self._taken.add(stem)
            return stem
        while f"unknown_{self._unknown_count}" in self._taken:
            self._unknown_count += 1
        self._taken.add(name := f"unknown_{self._unknown_count}")
        return name

    def _result_label(
        self, dim: Dim, old: int | ir.SymbolicDim, claim: Dim | None, stem: str
    ) -> int | ir.SymbolicDim:
        """An output's dim names are part of the interface, and stay if they can be true."""
        if claim is not None and self._is_upheld(claim, dim):
            return old
        if claim is not None or isinstance(dim, int):
            return self._label(dim, stem)
        name = None if isinstance(old, int) else old.value
        if name is None or is_made_up(name) or self._meanings.setdefault(name, dim) != dim:
            return self._label(dim, stem)
        if not name.isidentifier() and not self._analysis.input_symbols.keys().isdisjoint(
            re.split(r"\W+", name)
        ):
            return self._label(
                dim, stem
            )  # an expression that we cannot read, and so cannot vouch for
        self._taken.add(name)
        if self._text(dim) is None:
            self._labels.setdefault(dim, old)
        return old

    def _is_upheld(self, claim: Dim, dim: Dim) -> bool:
        """Whether a claim in terms of the input dims is true, or at least cannot be judged."""
        if dims.symbol_name(claim) is None:
            return False
        if not self._analysis.is_resolved(dim):
            sources = (
                self._analysis.sources.get(dims.symbol(name)) for name in dims.symbols_of(dim)
            )
            return not any(
                is_standard(value.producer(), *_SELECTORS) for value, _ in filter(None, sources)
            )
        if claim == dim or not self._equal.isdisjoint({(dim, claim), (claim, dim)}):
            return True
        # A cache is as long as the larger of its old and its total length, and is named the latter.
        is_larger_of_two = (
            isinstance(dim, dims.Expr) and dim.atom is not None and dim.atom.kind == "max"
        )
        if is_larger_of_two:
            return dims.maximum(dim, claim) == dim and len(dims.symbols_of(dim)) > 1
        # Where windows are undone, the batch comes back as a quotient that only equals it.
        return dims.broadcast(dim, claim) == dim and Sample({}).agree(dim, claim)
