"""Judges a folded tensor by its content, axis by axis, and says how to make it at any size."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.probes import Sample
from onnx_mend.ir_utils.rewriter import Rewriter
from onnx_mend.passes.inputs.interface import image_dims
from onnx_mend.passes.rules.contents import BAND, LENGTHS, LINEAR, TABLE, UNIFORM
from onnx_mend.passes.rules.rule import Rule
from onnx_mend.passes.sizes.analyses.caches import cache_lengths
from onnx_mend.passes.sizes.analyses.windows import shifted_dims
from onnx_mend.passes.sizes.constants import fits
from onnx_mend.passes.sizes.constants.contents import Array, UnrestorableError
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.origins import layout


@dataclass(frozen=True)
class Recipe:
    """How to compute a tensor at run time, on which rule, and within which limits."""

    build: Callable[[Rewriter], ir.Value]
    rule: Rule | None = None
    limits: tuple[Limit, ...] = ()

    def then(self, step: Callable[[Rewriter, ir.Value], ir.Value]) -> Recipe:
        """This recipe with one more step."""
        return replace(self, build=lambda edit: step(edit, self.build(edit)))


def combined(
    parts: Sequence[Recipe], build: Callable[[Rewriter, list[ir.Value]], ir.Value]
) -> Recipe:
    """A recipe from several. It is as sure as the least sure of them."""
    rules = {part.rule for part in parts}
    return Recipe(
        lambda edit: build(edit, [part.build(edit) for part in parts]),
        next((rule for rule in (TABLE, BAND, LINEAR, LENGTHS, UNIFORM) if rule in rules), None),
        tuple(limit for part in parts for limit in part.limits),
    )


def cut_table(table: Recipe, shape: Sequence[Dim], starts: dict[int, Dim]) -> Recipe:
    """Cuts `shape` out of a table, so that the model fails where the table is too short."""

    def cut(edit: Rewriter, value: ir.Value) -> ir.Value:
        ends = [start + shape[axis] for axis, start in starts.items()]
        rows = edit.slice_axes(value, list(starts), list(starts.values()), ends)
        # Slice stops at the table's end without a word, and Reshape counts.
        return edit.builder.reshape(rows, shape)

    return table.then(cut)


def judge_of(walk: Walk) -> ContentJudge:
    """The judge for one walk."""
    frozen = [dims.symbol(name) for name in sorted(walk.problem.frozen)]
    images, caches = image_dims(walk.model.graph), walk.shared(cache_lengths)
    return ContentJudge(walk.sample, images, caches, frozen, walk.shared(shifted_dims))


@dataclass(frozen=True)
class ContentJudge:
    """Makes recipes from what a tensor holds at the sample."""

    sample: Sample
    image_dims: Collection[str]
    """The dims of image inputs. A table over them was interpolated, so a cut of it is wrong."""
    cache_lengths: Collection[Dim]
    frozen_dims: Collection[Dim]
    shifted_dims: Collection[Dim]

    def linear(self, array: Array, lengths: dict[int, Dim]) -> fits.Linear | None:
        """The array as a linear function of the indices along these axes, if it is one."""
        fit = fits.fit_linear(array, lengths)
        return fit and fits.tie_to_sizes(fit, self.sample, self.cache_lengths, self.frozen_dims)

    def recipe(self, array: Array, shape: Sequence[Dim], *, is_final: bool = True) -> Recipe:
        """Raises UnrestorableError for content that tells nothing of other sizes.

        `is_final` is false for a tensor from which the graph still computes the folded one.
        """
        for axis, dim in enumerate(shape):
            if not isinstance(dim, int) and not fits.is_uniform(array, axis):
                if len(layout.factors_of(dim)) > 1:
                    return self._unflattened(array, shape, axis, is_final)
                parts = layout.parts_of(dim)
                is_one_sequence = len(dim.symbols) == 1 or not set(parts).isdisjoint(
                    self.cache_lengths
                )
                if len(parts) > 1 and not (is_one_sequence and self.is_sequence(dim)):
                    return self._by_parts(array, shape, axis, is_final)
        return self._plain(array, shape, is_final)

    def is_sequence(self, dim: Dim) -> bool:
        """Whether the dim counts steps, and not the cells of an image or a flattened grid."""
        return dims.symbols_of(dim).isdisjoint(self.image_dims) and all(
            len(layout.factors_of(part)) <= 1 for part in layout.parts_of(dim)
        )

    def _unflattened(self, array: Array, shape: Sequence[Dim], axis: int, is_final: bool) -> Recipe:
        factors = layout.factors_of(shape[axis])
        apart = (*shape[:axis], *factors, *shape[axis + 1 :])
        content = array.reshape([self.sample.at(dim) for dim in apart])
        recipe = self.recipe(content, apart, is_final=is_final)
        varying = [a for a in range(len(factors)) if not fits.is_uniform(content, axis + a)]
        if recipe.rule == TABLE and any(not isinstance(factors[a], int) for a in varying[1:]):
            raise UnrestorableError("it is a table over a flattened grid")
        return recipe.then(lambda edit, value: edit.builder.reshape(value, shape))

    def _by_parts(self, array: Array, shape: Sequence[Dim], axis: int, is_final: bool) -> Recipe:
        whole = fits.fit_linear(array, {axis: shape[axis]})
        if whole is not None:
            return self._plain(array, shape, is_final)
        parts = layout.parts_of(shape[axis])
        pieces = np.split(array, np.cumsum([self.sample.at(part) for part in parts[:-1]]), axis)
        recipes = [
            self.recipe(piece, (*shape[:axis], part, *shape[axis + 1 :]), is_final=is_final)
            for piece, part in zip(pieces, parts)
        ]
        recipe = combined(recipes, lambda edit, values: edit.add("Concat", *values, axis=axis))
        if recipe.rule == TABLE:
            raise UnrestorableError("it is a table over several joined sequences")
        return recipe

    def _plain(self, array: Array, shape: Sequence[Dim], is_final: bool) -> Recipe:
        dynamic = [axis for axis, dim in enumerate(shape) if not isinstance(dim, int)]
        varying = {a: shape[a] for a in dynamic if not fits.is_uniform(array, a)}
        same = [axis for axis in range(array.ndim) if fits.is_uniform(array, axis)]
        core = fits.first_slice(array, same)
        core_shape = [1 if axis in same else dim for axis, dim in enumerate(shape)]
        if varying:
            recipe = self._varying(core, core_shape, varying, is_final)
        else:
            recipe = self._uniform(core)
        if core_shape == list(shape) and varying:
            return recipe
        return recipe.then(lambda edit, value: edit.builder.expand(value, shape))

    def _uniform(self, core: Array) -> Recipe:
        """An integer that equals a frozen dim, as in a batch of lengths, is taken for that dim."""
        dtype = ir.DataType.from_numpy(core.dtype)
        if core.size == 1 and dtype.is_integer() and core.item() > 2:
            for dim in self.frozen_dims:
                if self.sample.at(dim) == core.item():
                    return Recipe(
                        functools.partial(Rewriter.number, number=dim, like=dtype), LENGTHS
                    )
        return Recipe(lambda edit: edit.constant(core), UNIFORM)

    def _varying(
        self, array: Array, shape: Sequence[Dim], varying: dict[int, Dim], is_final: bool
    ) -> Recipe:
        band = fits.fit_band(array, varying, self.sample)
        if band is not None:
            return Recipe(band.build, BAND)
        linear = self.linear(array, varying)
        if linear is not None:
            is_tied = any((r.shift, r.scale, r.divisor) != (0, 1, 1) for r in linear.ramps)
            # Relative positions are clipped or bucketed, which a short sample may not show.
            may_be_clipped = is_final and len(set(varying.values())) < len(varying)
            if is_tied or not may_be_clipped or not all(map(self.is_sequence, varying.values())):
                return Recipe(linear.build, LINEAR)
        return self._table(array, shape, varying)

    def _table(self, array: Array, shape: Sequence[Dim], varying: dict[int, Dim]) -> Recipe:
        over_image = not dims.symbols_of(*varying.values()).isdisjoint(self.image_dims)
        if over_image and (len(varying) > 1 or sum(size > 1 for size in array.shape) > 2):
            raise UnrestorableError("it is a table for one image size")
        if self.cache_lengths:
            raise UnrestorableError("it is a table for one length of the cache")
        starts: dict[int, Dim] = {}
        limits = []
        for axis, length in varying.items():
            size, half = array.shape[axis], dims.divide_exactly(length + 1, 2)
            if length in self.shifted_dims:
                half = half or dims.divide_exactly(length, 2)
            if half is not None:  # relative positions from 1-n to n-1, centred on 0
                starts[axis] = self.sample.at(half) - half
                limits.append(Limit(half, "<=", self.sample.at(half)))
            elif len(dims.symbols_of(length)) == 1:
                starts[axis] = 0
                limits.append(Limit(length, "<=", size))
            else:
                raise UnrestorableError(f"it is a table over {length}, which is no one sequence")
        table = Recipe(lambda edit: edit.constant(array), TABLE, tuple(limits))
        return cut_table(table, shape, starts)
