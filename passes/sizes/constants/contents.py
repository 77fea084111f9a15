"""The content, at the sample, of tensors that depend on no input's data."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.dims.probes import Sample
from onnx_mend.ir_utils.evaluation.evaluator import can_evaluate, evaluate_node
from onnx_mend.ir_utils.graph.nodes import constant_tensor, is_standard, reads_data
from onnx_mend.ir_utils.shapes.facts import Fact, Ratio
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.sizes.analyses.caches import cache_lengths, caches, key_dims
from onnx_mend.passes.sizes.analyses.precision import forms_of, quantises, source_of
from onnx_mend.passes.sizes.analyses.windows import shifted_dims
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.generators.content import Context
from onnx_mend.passes.sizes.generators.terms import Array
from onnx_mend.passes.sizes.origins import layout

MAX_JUDGED_ELEMENTS = 2**26
_MOST_SIZES = 16


def context_of(walk: Walk) -> Context:
    """What one walk knows of the dims, for the generators."""
    return Context(
        walk.sample.at,
        walk.sample.agree,
        walk.problem.roles.sides - key_dims(walk),
        [dims.symbol(name) for name in sorted(walk.problem.frozen)],
        walk.shared(cache_lengths),
        next((cache.new for cache in walk.shared(caches)), 0),
        walk.shared(shifted_dims),
        batches=walk.batch_dims,
        padded=walk.equations.origins.padded,
    )


def frozen_axes(walk: Walk) -> list[tuple[Dim, ...]]:
    """The factors of each axis that the walk has met, and that was static at export."""
    lengths = (dim for shape in walk.shapes(walk.facts) for dim in shape)
    axes = dict.fromkeys(layout.factors_of(it) for it in lengths if not isinstance(it, int))
    return [it for it in axes if walk.is_frozen(*it) and all(map(walk.is_resolved, it))]


def counts_steps(walk: Walk, length: Dim) -> bool:
    """Whether the data has a length such as `2*n - 1`, other than as the distances of n steps."""
    if isinstance(length, int) or dims.divide_exactly(length + 1, 2) is None:
        return False
    names = dims.symbols_of(length)
    return any(
        [dim for dim in shape if dims.symbols_of(dim) & names] == [length] and reads_data(value)
        for value, shape in zip(walk.facts, walk.shapes(walk.facts))
    )


def contents_of(walk: Walk) -> SampleContents:
    """The contents of one walk's values."""
    return SampleContents(walk.fact, walk.sample, walk.opset)


def constant_facts(walk: Walk, op: Operation) -> Sequence[Fact]:
    """The analysis does not evaluate a quantiser, and a size may have passed through one."""
    facts = walk.apply_rule(op.node, op.inputs)
    if not is_standard(op.node, "Cast") or (source := op.node.inputs[0]) is None:
        return facts
    dtype, shape = facts[0].dtype, facts[0].static_shape
    is_sizes = dtype is not None and dtype.is_integer() and shape is not None and len(shape) <= 1
    if not is_sizes or facts[0].elements is not None or math.prod(shape or ()) > _MOST_SIZES:
        return facts
    array = walk.shared(contents_of).of(source)
    return facts if array is None else [replace(facts[0], elements=tuple(map(int, array.flat)))]


class SampleContents:
    """Evaluates on demand, so that weights are read only if they meet a dynamic dim."""

    def __init__(self, fact_of: Callable[[ir.Value], Fact], sample: Sample, opset: int) -> None:
        self._fact_of, self._sample, self._opset = fact_of, sample, opset
        self._arrays: dict[ir.Value, Array | None] = {}

    def of(self, value: ir.Value) -> Array | None:
        """The value's content, or None if it depends on data or is too large."""
        stack = [value]
        while stack:
            missing = self._compute(stack[-1])
            if missing is None:
                stack.pop()
            else:
                stack.append(missing)
        return self._arrays[value]

    def unrounded(self, value: ir.Value) -> Array | None:
        """The content before the graph narrowed or quantised it, if that is still there."""
        source = self.of(source_of(value))
        return source if source is not None and source.dtype.kind == "f" else self.of(value)

    def rounding(self, value: ir.Value) -> float:
        """How far quantisation may have moved the value's entries."""
        nodes = filter(None, (form.producer() for form in forms_of(value)))
        operands = (it for node in nodes if quantises(node) for it in node.inputs[1:2])
        scales = map(self.of, filter(None, operands))
        return max((float(scale.max()) for scale in scales if scale is not None), default=0)

    def _compute(self, value: ir.Value) -> ir.Value | None:
        """Stores the value's content, or returns an input that must be computed first."""
        if value in self._arrays:
            return None
        fact, node = self._fact_of(value), value.producer()
        self._arrays[value] = array = self._from_elements(fact)
        if array is not None or not self._is_affordable(fact):
            return None
        tensor = constant_tensor(value)
        if tensor is not None:
            self._arrays[value] = tensor.numpy()
        elif node is not None and (can_evaluate(node, self._opset) or quantises(node)):
            for source in filter(None, node.inputs):
                if source not in self._arrays:
                    del self._arrays[value]
                    return source
                if self._arrays[source] is None:
                    return None
            inputs = [None if source is None else self._arrays[source] for source in node.inputs]
            if quantises(node):
                self._arrays[value] = _requantised(node, inputs, fact.dtype)
            else:
                outputs = evaluated(node, inputs, self._opset)
                self._arrays.update(zip(node.outputs, outputs or ()))
        return None

    def _is_affordable(self, fact: Fact) -> bool:
        return (
            fact.shape is not None
            and self._sample.covers(*fact.shape)
            and math.prod(map(self._sample.at, fact.shape)) <= MAX_JUDGED_ELEMENTS
        )

    def _from_elements(self, fact: Fact) -> Array | None:
        if fact.elements is None or fact.dtype is None or fact.static_shape is None:
            return None
        numbers: list[float] = []
        for element in fact.elements:
            if isinstance(element, int | float):
                numbers.append(element)
            elif element is None or isinstance(element, Ratio) or not self._sample.covers(element):
                return None
            else:
                numbers.append(self._sample.at(element))
        return np.array(numbers, fact.dtype.numpy()).reshape(fact.static_shape)


def evaluated(node: ir.Node, inputs: Sequence[Array | None], opset: int) -> list[Array] | None:
    """The node's outputs. Sources make an integer of `log(0)` in entries that they then drop."""
    outputs = evaluate_node(node, inputs, opset)
    if outputs is None and is_standard(node, "Cast") and (array := inputs[0]) is not None:
        return evaluate_node(node, [np.nan_to_num(array, posinf=0, neginf=0)], opset)
    return outputs


def _requantised(
    node: ir.Node, inputs: Sequence[Array | None], dtype: ir.DataType | None
) -> Array | None:
    """The result of a QuantizeLinear or a DequantizeLinear with one scale, for whole bytes."""
    array, scale, zero = (*inputs, None, None)[:3]
    if array is None or scale is None or scale.size != 1 or dtype is None:
        return None
    offset = 0 if zero is None else float(zero.item())
    if node.op_type == "DequantizeLinear":
        return np.asarray((array.astype(np.float64) - offset) * scale.item(), dtype.numpy())
    if np.dtype(dtype.numpy()).kind not in "iu":
        return None
    bounds = np.iinfo(dtype.numpy())
    steps = np.rint(array.astype(np.float64) / scale.item()) + offset
    return np.asarray(steps.clip(bounds.min, bounds.max), dtype.numpy())
