"""Makes a constant tensor dynamic through the nodes that compute it, where they are still there.

Those nodes know more than their result does: a Gather from a table of 512 positions serves 512,
where the 20 rows that it gave at the sample serve 20.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.editing import constant_tensor
from onnx_mend.ir_utils.rewriter import Rewriter
from onnx_mend.passes.rules.contents import TABLE, UNIFORM
from onnx_mend.passes.sizes.constants.contents import UnrestorableError, contents_of
from onnx_mend.passes.sizes.constants.from_content import (
    Recipe,
    combined,
    cut_table,
    judge_of,
)
from onnx_mend.passes.sizes.constants.repeating import repeat
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.operand_roles import ELEMENTWISE
from onnx_mend.passes.sizes.origins import layout

Shape = tuple[Dim, ...]

_MAX_DEPTH = 40


class Stretcher:
    """Finds the recipe for a constant value at a dynamic shape."""

    def __init__(self, walk: Walk) -> None:
        self._analysis, self._sample = walk, walk.sample
        self._contents, self._judge = walk.shared(contents_of), walk.shared(judge_of)
        self._recipes: dict[object, Recipe] = {}
        self._depth = 0

    def recipe(self, value: ir.Value, shape: Sequence[Dim]) -> Recipe:
        """Raises UnrestorableError if neither the value's producer nor its content tells."""
        shape = tuple(shape)
        if all(isinstance(dim, int) for dim in shape):
            return Recipe(lambda _: value)
        narrow = tuple(
            layout.merge(f for f in layout.factors_of(dim) if not self._sample.is_unit(f))
            for dim in shape
        )
        if narrow != shape:  # nothing can have varied along a dim that was 1
            inner = self.recipe(value, narrow)
            repeated = inner.then(lambda edit, built: repeat(edit, built, narrow, shape))
            return replace(repeated, rule=inner.rule or UNIFORM)
        key = (value, tuple(map(layout.factors_of, shape)), self._depth == 0)
        if key not in self._recipes:
            found = self._through_producer(value, shape) or self._from_content(value, shape)
            self._recipes[key] = replace(
                found, build=lambda edit: edit.shared(key, lambda: found.build(edit))
            )
        return self._recipes[key]

    def _from_content(self, value: ir.Value, shape: Shape) -> Recipe:
        array = self._contents.of(value)
        if array is None:
            raise UnrestorableError("its content is too large to read, or cannot be computed")
        if self._depth and self._holds_a_size(value, shape):
            raise UnrestorableError("it holds a size")
        lengths = [dim for dim in shape if not isinstance(dim, int)]
        is_pairwise = len(set(lengths)) < len(lengths)
        if self._depth and is_pairwise and array.dtype == np.bool_ and array.all() == array.any():
            raise UnrestorableError("it tests a distance that the sample is too short to reach")
        is_source = self._depth > 0 and constant_tensor(value) is not None
        return self._judge.recipe(array, shape, is_final=not is_source)

    def _through_producer(self, value: ir.Value, shape: Shape) -> Recipe | None:
        node = value.producer()
        if node is None or node.domain or len(node.outputs) > 1 or self._depth > _MAX_DEPTH:
            return None
        step = _STEPS.get("elementwise" if node.op_type in ELEMENTWISE else node.op_type)
        if step is None or any(self._shape(v) is None for v in node.inputs if v is not None):
            return None
        self._depth += 1
        try:
            return step(self, node, shape)
        except UnrestorableError:
            return None
        finally:
            self._depth -= 1

    def _shape(self, value: ir.Value | None) -> tuple[int, ...] | None:
        return self._analysis.fact(value).static_shape

    def _input(self, node: ir.Node, index: int) -> tuple[ir.Value, tuple[int, ...]]:
        value = node.inputs[index]
        assert value is not None
        return value, self._shape(value) or ()

    def _holds_a_size(self, value: ir.Value, shape: Shape) -> bool:
        """Whether the value is one number, which may be a length, as in `arange(n) / n`."""
        array = self._contents.of(value)
        if array is None or not array.size or (array != array.flat[0]).any():
            return False
        number = abs(float(array.flat[0]))
        sizes = [
            self._sample.at(f)
            for d in shape
            for f in layout.factors_of(d)
            if not isinstance(f, int)
        ]
        lengths = [size - less for size in sizes for less in (0, 1) if size - less > 2]
        return any(np.isclose([number / n, number * n], 1, atol=1e-4).any() for n in lengths)

    def _again(self, node: ir.Node, operands: Sequence[Recipe]) -> Recipe:
        """The node once more, with new leading operands."""

        def build(edit: Rewriter, values: list[ir.Value]) -> ir.Value:
            inputs = [*values, *node.inputs[len(values) :]]
            return edit.add(node.op_type, *inputs, **node.attributes)

        return combined(operands, build)

    def _broadcast_operand(self, node: ir.Node, index: int, shape: Shape) -> Recipe:
        value, own = self._input(node, index)
        aligned = shape[len(shape) - len(own) :]
        wanted = [1 if size == 1 else dim for size, dim in zip(own, aligned)]
        if all(isinstance(dim, int) for dim in wanted) and self._holds_a_size(value, shape):
            raise UnrestorableError("it holds a size")
        return self.recipe(value, wanted)

    def _elementwise(self, node: ir.Node, shape: Shape) -> Recipe | None:
        if None in node.inputs:
            return None
        operands = [self._broadcast_operand(node, i, shape) for i in range(len(node.inputs))]
        return self._again(node, operands)

    def _expand(self, node: ir.Node, shape: Shape) -> Recipe:
        operand = self._broadcast_operand(node, 0, shape)
        return operand.then(lambda edit, value: edit.builder.expand(value, shape))

    def _tile(self, node: ir.Node, shape: Shape) -> Recipe | None:
        _, own = self._input(node, 0)
        if any(size not in (1, self._sample.at(dim)) for size, dim in zip(own, shape)):
            return None
        return self._expand(node, shape)

    def _requantise(self, node: ir.Node, shape: Shape) -> Recipe | None:
        if math.prod(self._input(node, 1)[1]) != 1:
            return None
        return self._again(node, [self.recipe(self._input(node, 0)[0], shape)])

    def _transpose(self, node: ir.Node, shape: Shape) -> Recipe:
        order = node.attributes.get_ints("perm") or range(len(shape))[::-1]
        before = [shape[axis] for axis in np.argsort(list(order))]
        return self._again(node, [self.recipe(self._input(node, 0)[0], before)])

    def _unit_reshape(self, node: ir.Node, shape: Shape) -> Recipe | None:
        """A Reshape, Squeeze or Unsqueeze that only adds or drops dims of 1."""
        value, own = self._input(node, 0)
        long = [dim for dim in shape if self._sample.at(dim) != 1]
        if [size for size in own if size != 1] != [self._sample.at(dim) for dim in long]:
            return None
        recipe = self.recipe(value, [1 if size == 1 else long.pop(0) for size in own])
        return recipe.then(lambda edit, built: edit.builder.reshape(built, shape))

    def _concat(self, node: ir.Node, shape: Shape) -> Recipe | None:
        axis = node.attributes.get_int("axis", 0) % len(shape)
        if not isinstance(shape[axis], int):
            return None
        inputs = (self._input(node, index) for index in range(len(node.inputs)))
        operands = [
            self.recipe(value, (*shape[:axis], own[axis], *shape[axis + 1 :]))
            for value, own in inputs
        ]
        return self._again(node, operands)

    def _matmul(self, node: ir.Node, shape: Shape) -> Recipe | None:
        (left, left_shape), (right, right_shape) = self._input(node, 0), self._input(node, 1)
        if min(len(left_shape), len(right_shape)) < 2:
            return None
        operands = []
        for value, own, last in (
            (left, left_shape, (shape[-2], left_shape[-1])),
            (right, right_shape, (right_shape[-2], shape[-1])),
        ):
            batch = zip(own[:-2], shape[len(shape) - len(own) :])
            operands.append(self.recipe(value, [*(1 if n == 1 else d for n, d in batch), *last]))
        return self._again(node, operands)

    def _gather(self, node: ir.Node, shape: Shape) -> Recipe | None:
        (table, table_shape), (indices, index_shape) = self._input(node, 0), self._input(node, 1)
        axis = node.attributes.get_int("axis", 0) % len(table_shape)
        end = axis + len(index_shape)
        wanted = shape[axis:end]
        operands = [
            self.recipe(table, (*shape[:axis], table_shape[axis], *shape[end:])),
            self.recipe(indices, wanted),
        ]
        recipe = self._again(node, operands)
        return replace(
            recipe, limits=recipe.limits + self._reach(indices, wanted, table_shape[axis])
        )

    def _reach(self, indices: ir.Value, shape: Shape, rows: int) -> tuple[Limit, ...]:
        """The limit that a table of `rows` puts on indices that count along one axis."""
        array = self._contents.of(indices)
        lengths: dict[int, Dim] = {
            axis: dim for axis, dim in enumerate(shape) if not isinstance(dim, int)
        }
        linear = None if array is None else self._judge.linear(array, lengths)
        if linear is None:
            return ()
        highest: Dim = int(linear.base.max())
        for ramp in linear.ramps:
            step = int(ramp.step.max())
            highest += step * ramp.scale * (ramp.shift + (ramp.length - 1 if step > 0 else 0))
        return () if isinstance(highest, int) else (Limit(highest + 1, "<=", rows),)

    def _slice(self, node: ir.Node, shape: Shape) -> Recipe | None:
        source, own = self._input(node, 0)
        operands = [self._analysis.fact(value).ints for value in node.inputs[1:]]
        firsts, _, axes, steps = (*operands, None, None, None, None)[:4]
        if firsts is None or any(step != 1 for step in steps or ()):
            return None
        starts: dict[int, Dim] = {}
        limits = []
        for axis, first in zip(axes or range(len(firsts)), firsts):
            axis, size = axis % len(own), own[axis]
            first, length = first + size if first < 0 else first, shape[axis]
            if self._sample.at(length) == size:
                continue
            start = self._start_of_cut(first, length, size)
            if start is None:
                return None
            starts[axis] = start
            if not isinstance(length, int):
                limits.append(Limit(length, "<=", size - start if isinstance(start, int) else size))
        whole = self.recipe(source, [own[a] if a in starts else d for a, d in enumerate(shape)])
        if not limits:
            return self._again(node, [whole]) if starts else whole
        return cut_table(Recipe(whole.build, TABLE, (*whole.limits, *limits)), shape, starts)

    def _start_of_cut(self, first: int, length: Dim, size: int) -> Dim | None:
        """Where a cut starts at any length: at the table's start, its end or its centre."""
        count = self._sample.at(length)
        if isinstance(length, int):
            return first
        if not self._judge.is_sequence(length):
            return None
        past = next((p for p in self._judge.cache_lengths if self._sample.at(p) == first), None)
        if past is not None:
            return past
        if first and first + count == size:
            return size - length
        if first and count % 2 and first + count // 2 == size // 2:
            return size // 2 - length // 2
        return first if first <= 2 else None


_STEPS: dict[str, Callable[[Stretcher, ir.Node, Shape], Recipe | None]] = {
    "elementwise": Stretcher._elementwise,
    "Concat": Stretcher._concat,
    "DequantizeLinear": Stretcher._requantise,
    "QuantizeLinear": Stretcher._requantise,
    "Expand": Stretcher._expand,
    "Gather": Stretcher._gather,
    "MatMul": Stretcher._matmul,
    "Reshape": Stretcher._unit_reshape,
    "Slice": Stretcher._slice,
    "Squeeze": Stretcher._unit_reshape,
    "Tile": Stretcher._tile,
    "Transpose": Stretcher._transpose,
    "Unsqueeze": Stretcher._unit_reshape,
}
