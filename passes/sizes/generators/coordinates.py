"""Explains the origin and the spacing of an evenly spaced coordinate by the sizes.

`-1, -5/7, ..., 1` is `2 * (i - (n-1)/2) / (n-1)`: it is centred, and it spans 2 at every size.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.rules.contents import FIXED_SPAN, ONE_SIDE
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.generators.content import Content, Context
from onnx_mend.passes.sizes.generators.programs import Kind, Program, Variant, doubted
from onnx_mend.passes.sizes.generators.terms import Term, term

_SPANS = (1, 2, math.pi, 2 * math.pi, 4 * math.pi)
_FIXED_ORIGINS = (0, 2, 1, 4, -1)
_MOST_DIGITS = 5
_MAY_SPAN = (Doubt(FIXED_SPAN),)


def origins(length: Dim, context: Context) -> list[Dim]:
    """What may be added to an index, in half steps. Those that depend on a size come first."""
    centres = [1 - length, -length, -2 * (length // 2)]
    ends = [2 - 2 * length, 1 - 2 * length, -2 * length]
    own = [*centres, *ends] if context.at(length) > 2 else centres[:1]
    cached = [2 * past for past in context.caches_before(length)]
    return list(dict.fromkeys([*cached, *own, *_FIXED_ORIGINS]))


@dataclass(frozen=True)
class Coordinate:
    """`step * (index + origin / 2)` along an axis, as it was measured at the sample."""

    content: Content
    axis: int
    origin: Dim
    step: float
    tolerance: float
    """Of the step, relative to it."""

    @property
    def length(self) -> Dim:
        """The axis's dim."""
        return self.content.shape[self.axis]

    @property
    def is_centred(self) -> bool:
        """Whether it is 0 in the middle of the axis."""
        return self.origin in (1 - self.length, -self.length, -2 * (self.length // 2))

    def readings(self) -> list[Program]:
        """The coordinate at any size: with a fixed step, or over a fixed span."""
        whole = self._whole(self.step)
        fixed = Program(self._shifted() * (whole or self.step), Kind.LINEAR, Variant.FIXED_STEP)
        if not self.content.is_real:
            return [fixed]
        normalised = list(self._normalised())
        if normalised:
            rivals = doubted([fixed, *self._by_one_side()])
            # -1, 0, 1 counts cells as well as it spans 2.
            return [*rivals[:1], *doubted(normalised)] if whole else [*normalised, *rivals]
        if not self.content.context.is_image(self.length):
            return [fixed if whole or self._is_round() else replace(fixed, doubts=_MAY_SPAN)]
        if whole:
            return [fixed, *doubted(self._rescaled()[:1])]
        return self._rescaled_or(fixed)

    def _shifted(self) -> Term:
        steps = dims.divide_exactly(self.origin, 2)
        index = self.content.index(self.axis)
        return index + (term(self.origin) / 2 if steps is None else steps)

    def _over(self, divisor: Dim, span: float, reading: str) -> Program:
        # Sources differ on where a single cell sits, if they do not divide by 0 there.
        limits = () if divisor != self.length - 1 else (Limit(self.length, ">=", 2),)
        return Program(self._shifted() * span / divisor, Kind.LINEAR, reading, limits=limits)

    def _divisors(self) -> dict[str, Dim]:
        """Only a coordinate from the first cell to the last can be divided by their distance."""
        is_end_to_end = self.origin in (0, 1 - self.length, 2 - 2 * self.length)
        return {Variant.BY_SIZE: self.length} | (
            {Variant.BY_STEPS: self.length - 1} if is_end_to_end else {}
        )

    def _span(self, divisor: Dim) -> float | None:
        measured = self.step * self.content.context.at(divisor)
        usual = (span for span in _SPANS if span != 2 or self.is_centred)
        return next((s for s in usual if math.isclose(measured, s, rel_tol=self.tolerance)), None)

    def _normalised(self) -> Iterator[Program]:
        for reading, divisor in self._divisors().items():
            if (span := self._span(divisor)) is not None:
                yield replace(self._over(divisor, span, reading), doubts=self._on_a_square(span))

    def _on_a_square(self, span: float) -> tuple[Doubt, ...]:
        """A square does not show which side divides. A grid to sample with spans -1 to 1."""
        context = self.content.context
        sides = [it for it in dict.fromkeys(context.input_dims) if context.is_image(it)]
        is_square = len(sides) == 2 and context.at(sides[0]) == context.at(sides[1])
        if span != 1 or not is_square or not context.is_image(self.length):
            return ()
        return (Doubt(ONE_SIDE, (Limit(sides[0], "==", sides[1]),)),)

    def _by_one_side(self) -> Iterator[Program]:
        """Both coordinates of a grid may be divided by its longer or its shorter side."""
        context, span = self.content.context, self._span(self.length)
        others = [dim for dim in self.content.lengths.values() if dim != self.length]
        if span and len(others) == 1 and context.at(others[0]) == context.at(self.length):
            yield self._over(dims.maximum(self.length, others[0]), span, Variant.BY_LONGER_SIDE)
            yield self._over(dims.minimum(self.length, others[0]), span, Variant.BY_SHORTER_SIDE)

    def _rescaled(self) -> list[Program]:
        """Spread over the extent of another grid, such as the one that the model was trained at."""
        programs = []
        for reading, divisor in self._divisors().items():
            extent = self.step * self.content.context.at(divisor)
            program = self._over(divisor, self._whole(extent) or extent, reading)
            programs.append(replace(program, is_evident=bool(self._whole(extent))))
        return programs

    def _rescaled_or(self, fixed: Program) -> list[Program]:
        rescaled = self._rescaled()
        is_fraction = self._whole(1 / self.step) or self._whole(2 * self.step)
        if is_fraction or sum(program.is_evident for program in rescaled) != 1:
            return doubted([fixed, *rescaled])
        return [*sorted(rescaled, key=lambda program: not program.is_evident), *doubted([fixed])]

    def _is_round(self) -> bool:
        """Whether someone may have written the step, and the range that it spans is no rounder."""
        count = self.content.context.at(self.length)
        digits = [self._digits(self.step * steps) for steps in (count, count - 1)]
        is_binary = math.log2(self.step).is_integer()  # as ALiBi's slopes are
        return is_binary or self._digits(self.step) < max(min(digits), 2)

    def _digits(self, number: float) -> int:
        rounded = (float(f"{number:.{count}g}") for count in range(1, _MOST_DIGITS))
        fits = (math.isclose(number, it, rel_tol=self.tolerance) for it in rounded)
        return next((count for count, does in enumerate(fits, 1) if does), _MOST_DIGITS)

    def _whole(self, number: float) -> int:
        """The whole number that this is, or 0."""
        return round(number) if math.isclose(number, round(number), rel_tol=self.tolerance) else 0
