"""Makes a constant tensor dynamic through the nodes that compute it, where they are still there.

Those nodes know more than their result does: a Gather from a table of 512 positions serves 512,
where the 20 rows that it gave at the sample serve 20. Where they give out, the content is fitted.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import constant_tensor, is_standard
from onnx_mend.passes.rules.contents import SCALED_TABLE, VALUE_FROM_SIZE
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.analyses.precision import keeps_content, producer_of, quantises
from onnx_mend.passes.sizes.constants.contents import (
    contents_of,
    context_of,
    counts_steps,
    frozen_axes,
)
from onnx_mend.passes.sizes.constants.leftovers import applies_a_size, shows_a_size
from onnx_mend.passes.sizes.constants.producer import Producer, Shape
from onnx_mend.passes.sizes.constants.producer_steps import step_for
from onnx_mend.passes.sizes.constants.summaries import Summaries
from onnx_mend.passes.sizes.constants.table_steps import is_clipped
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.evidence.folded_calls import was_computed
from onnx_mend.passes.sizes.generators import numbers, tables
from onnx_mend.passes.sizes.generators.arrangement import repeated
from onnx_mend.passes.sizes.generators.content import Content, is_uniform, precision
from onnx_mend.passes.sizes.generators.fitting import fit
from onnx_mend.passes.sizes.generators.nodes import Existing
from onnx_mend.passes.sizes.generators.programs import (
    Kind,
    Program,
    UnrestorableError,
    Variant,
    ranked,
)
from onnx_mend.passes.sizes.idiom import idioms_of
from onnx_mend.passes.sizes.operand_roles import ELEMENTWISE
from onnx_mend.passes.sizes.origins import layout

MAX_PRODUCER_DEPTH = 40
_EPSILON = 2e-5  # sources add such a number to a size before they divide by it
_TABLES = (Kind.TABLE, Kind.CONTINUED)


class ProgramFinder:
    """Finds the programs for a constant value at a dynamic shape."""

    def __init__(self, walk: Walk) -> None:
        self.fact_of = walk.fact
        self.contents, self.context = walk.shared(contents_of), walk.shared(context_of)
        self._walk = walk
        self._found: dict[object, list[Program] | UnrestorableError] = {}
        self._summaries = Summaries(walk.fact)
        self._depth = 0
        self._computing = 0
        """How many of the nodes that were followed so far do more than change the precision."""
        self._goal: Shape = ()

    def programs(self, value: ir.Value, shape: Sequence[Dim]) -> list[Program]:
        """The best first. Raises UnrestorableError if neither producer nor content tells any."""
        if self._depth:
            return self._programs(value, tuple(shape))
        self._goal, known = tuple(shape), self._summaries.count
        found = self._programs(value, self._goal)
        if self._summaries.count == known:
            return found
        self._found.clear()
        return self.programs(value, shape)

    def _programs(self, value: ir.Value, shape: Shape) -> list[Program]:
        for idiom in idioms_of(self._walk):
            if found := idiom.programs(self._walk, value, shape):
                return found
        if all(isinstance(dim, int) for dim in shape):
            return self._at_its_own_shape(value, shape)
        self._summaries.note(value, shape)
        narrow = tuple(layout.merge(filter(self._was_seen, layout.factors_of(d))) for d in shape)
        if narrow != shape:  # nothing can have varied along a dim that was 1
            repeat = functools.partial(repeated, narrow=narrow, wide=shape)
            inner = self.programs(value, narrow)
            return [replace(p.then(repeat), kind=max(p.kind, Kind.UNIFORM)) for p in inner]
        key = (value, tuple(map(layout.factors_of, shape)), self._depth == 0, self._computing == 0)
        if key not in self._found:
            try:
                found = self._search(value, shape)
                self._found[key] = [self._within_range(it, value, shape) for it in found]
            except UnrestorableError as error:
                self._found[key] = error
        known = self._found[key]
        if isinstance(known, UnrestorableError):
            raise known
        return known

    def _within_range(self, program: Program, value: ir.Value, shape: Shape) -> Program:
        """A quantiser's range ends where the sample's positions did, and it clips later ones."""
        grows = program.reading in (Variant.FIXED_STEP, Variant.ROW_LENGTH) and not program.reach
        if not (grows and program.kind == Kind.LINEAR and quantises(value.producer())):
            return program
        lengths = (it for it in layout.all_factors(shape) if not isinstance(it, int))
        ends = (Limit(it, "<=", self.context.at(it)) for it in lengths if self._was_seen(it))
        return replace(program, limits=tuple(dict.fromkeys((*program.limits, *ends))))

    def _at_its_own_shape(self, value: ir.Value, shape: Shape) -> list[Program]:
        if self._summaries.reach(value):
            return self._from_summary(value, shape)
        self._reject_size(value)
        kept = Existing(value, self.fact_of(value).dtype)
        return [Program(kept, Kind.UNCHANGED, doubts=self._doubts_from_nodes(value))]

    def _doubts_from_nodes(self, value: ir.Value) -> tuple[Doubt, ...]:
        sizes = {*map(self.context.at, self.context.input_dims), *self._growing_sizes()}
        return (Doubt(VALUE_FROM_SIZE),) if shows_a_size(self._walk, value, sizes) else ()

    def _growing_sizes(self) -> list[int]:
        return [
            self.context.at(dim)
            for dim in layout.all_factors(self._goal)
            if not isinstance(dim, int)
        ]

    def _joints(self) -> list[int]:
        """Where the parts of a joined axis meet, as a segment's end does."""
        ends = (end for dim in self._goal for end in itertools.accumulate(layout.parts_of(dim)))
        return [self.context.at(end) for end in ends if not isinstance(end, int)]

    def _from_summary(self, value: ir.Value, shape: Shape) -> list[Program]:
        through = self._through_producer(value, shape)
        if not through:
            raise UnrestorableError("it sums up an axis that grows")
        return through

    def _was_seen(self, factor: Dim) -> bool:
        return isinstance(factor, int) or self.context.at(factor) != 1

    def _search(self, value: ir.Value, shape: Shape) -> list[Program]:
        if self._summaries.reach(value):
            # The nodes say what the content only suggests, such as which length divides it.
            return self._from_summary(value, shape)
        through = self._through_producer(value, shape)
        if through and not self._depth and quantises(value.producer()):
            through = [self._with_real_doubts(through[0], value, shape), *through[1:]]
            if self._is_fill(value, shape):
                return through
        is_followed = bool(through) and through[0].is_evident
        if through and not is_followed and keeps_content(value.producer()):
            return through  # rounding would only hide the signs that they rest on
        is_settled = is_followed and through[0].kind < Kind.TABLE
        # Arithmetic on a grid's coordinates knows no more than its result, and hides its rivals.
        is_grid = sum(map(self.context.is_image, layout.all_factors(shape))) > 1
        is_arithmetic = is_settled and through[0].kind == Kind.LINEAR and not through[0].reach
        is_arithmetic = is_arithmetic and not is_clipped(value)
        # So does a border, of which a shifted window's mask is made.
        if is_settled and not (is_grid and (is_arithmetic or through[0].kind == Kind.BORDER)):
            return through
        try:
            fitted = self._from_content(value, shape)
        except UnrestorableError:
            if not through:
                raise
            return through
        if not through and is_clipped(value):  # it may level off just past the sample
            fitted = ranked(
                replace(it, is_evident=False) if it.kind == Kind.LINEAR else it for it in fitted
            )
        if not is_followed and (doubts := self._doubts_from_nodes(value)):
            fitted = with_doubts(fitted, doubts)
        if not through and _may_mix_rows(value) and all(it.kind != Kind.CONTINUED for it in fitted):
            fitted = with_doubts(fitted, (Doubt(SCALED_TABLE),))
        is_formula = is_grid and fitted[0].kind in (Kind.LINEAR, Kind.SHIFT_MASK, Kind.WAVE)
        return fitted if is_formula else ranked([*through, *fitted])

    def _with_real_doubts(self, levels: Program, value: ir.Value, shape: Shape) -> Program:
        """Quantised levels look plain. Only the numbers that they stand for can show a size."""
        is_fill, node = self._is_fill(value, shape), value.producer()
        if not is_fill and node is not None and constant_tensor(node.inputs[0]) is None:
            return levels  # they were read off real numbers further up, which are exact
        try:
            real = self._from_content(value, shape)[0]
        except UnrestorableError:
            return levels
        is_evident = levels.is_evident and (real.is_evident or not is_fill)
        doubts = tuple(dict.fromkeys((*levels.doubts, *real.doubts)))
        return replace(levels, is_evident=is_evident, doubts=doubts)

    def _is_fill(self, value: ir.Value, shape: Shape) -> bool:
        array = self.contents.of(value)
        axes = (axis for axis, dim in enumerate(shape) if not isinstance(dim, int))
        return array is not None and all(is_uniform(array, axis) for axis in axes)

    def _through_producer(self, value: ir.Value, shape: Shape) -> list[Program]:
        node = value.producer()
        if node is None or self._depth > MAX_PRODUCER_DEPTH:
            return []
        step = self._summarise if self._summaries.is_summary(node) else step_for(node)
        if step is None:
            return []
        if any(self.fact_of(source).static_shape is None for source in filter(None, node.inputs)):
            return []
        computes = not keeps_content(node)
        self._depth += 1
        self._computing += computes
        try:
            # Unchanged operands at another shape, as a token that is expanded, are a change.
            found = step(Producer(self, node, value, shape))
            doubts = (Doubt(VALUE_FROM_SIZE),) * applies_a_size(self._walk, node, shape)
            return [
                replace(it, kind=max(it.kind, Kind.UNIFORM), doubts=(*it.doubts, *doubts))
                for it in found
            ]
        except UnrestorableError:
            return []
        finally:
            self._depth -= 1
            self._computing -= computes

    def _summarise(self, step: Producer) -> list[Program]:
        return step.again(step.operand(0, self._summaries.operand_shape(step.node, step.shape)))

    def _from_content(self, value: ir.Value, shape: Shape) -> list[Program]:
        array = self.contents.of(value)
        if array is None:
            raise UnrestorableError("its content is too large to read, or cannot be computed")
        if array.size and (array == array.flat[0]).all():
            self._reject_size(value)
            lengths = [dim for dim in shape if not isinstance(dim, int)]
            if self._depth and array.dtype == bool and len(set(lengths)) < len(lengths):
                raise UnrestorableError("it tests a distance that the sample is too short to reach")
        is_source = self._computing > 0 and constant_tensor(value) is not None
        context = replace(self.context, is_source=is_source, rounding=self.contents.rounding(value))
        if array.dtype.kind in "iu":
            context = replace(context, axes=frozen_axes(self._walk))
        factors = (it for dim in shape for it in (dim, *layout.factors_of(dim)))
        steps = [it for it in dict.fromkeys(factors) if counts_steps(self._walk, it)]
        context = replace(context, step_counts=steps)
        origins = tuple((layout.factors_of(dim), layout.parts_of(dim)) for dim in shape)
        known = (context.input_dims, context.cache_lengths, context.relative_lengths, context.axes)
        sets = map(frozenset, (*known, context.step_counts))
        key = (value, origins, is_source, context.new_steps, *sets)
        programs = self._walk.measured(key, array.size, lambda: fit(array, shape, context))
        if not programs:
            reason = tables.why_not_cut(Content(array, shape, context))
            raise UnrestorableError(reason or "it is a table over a flattened grid, or over parts")
        return programs

    def _reject_size(self, value: ir.Value) -> None:
        """An operand such as the `n` of `arange(n) / n` must not stay: the content tells more."""
        array = self.contents.of(value) if self._depth else None
        if array is None or array.dtype.kind in "bOSU" or not array.size:
            return
        if array.size > numbers.MOST_SIDES and (array != array.flat[0]).any():
            return
        sizes = [*self._growing_sizes(), *self._joints()]
        for number in map(float, array.flat[: numbers.MOST_SIDES]):
            forms = (
                numbers.form_of(number, size, max(precision(array), _EPSILON)) for size in sizes
            )
            if not numbers.is_everyday(number) and any(forms):
                raise UnrestorableError("it holds a size")


def with_doubts(programs: list[Program], doubts: tuple[Doubt, ...]) -> list[Program]:
    """Only tables get them. The other kinds are formulas, which account for a size in them."""
    return [replace(p, doubts=(*p.doubts, *doubts)) if p.kind in _TABLES else p for p in programs]


def _may_mix_rows(value: ir.Value) -> bool:
    """A node that cannot be followed may give each row something of the later ones."""
    node = producer_of(value)
    if node is None or is_standard(node, "Constant"):
        return was_computed(value)
    return not is_standard(node, *ELEMENTWISE)
