"""What a second export tells of a small constant: whether it changes with the sizes, and how."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.sizes.constants.number_signs import Numbers, Readings
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.evidence.examples import Observation
from onnx_mend.passes.sizes.generators.content import precision
from onnx_mend.passes.sizes.generators.numbers import GROWTHS, Form
from onnx_mend.passes.sizes.generators.terms import Array

_SINGLE_ROUNDINGS = 1e-6


@dataclass(frozen=True)
class _Twin:
    """The constant as another export has it."""

    observation: Observation
    array: Array


def with_second_exports(walk: Walk, numbers: Numbers, readings: Readings) -> tuple[Readings, bool]:
    """The readings that give the other exports' numbers too, and whether those numbers differ.

    An entry that differs, and that no reading explains, is fitted to the exports.
    """
    twins = list(_twins(walk, numbers))
    if not twins:
        return readings, False
    found, differs = {}, False
    for entry, number in enumerate(numbers.array.flat):
        kept = [it for it in readings.get(entry, ()) if _gives(*it, numbers, entry, twins)]
        if any(not _is_close(number, it.array.flat[entry], numbers) for it in twins):
            differs, kept = True, kept or _fitted(walk, numbers, entry, twins)
        if kept:
            found[entry] = kept
    return found, differs


def _twins(walk: Walk, numbers: Numbers) -> Iterator[_Twin]:
    for observation in walk.problem.evidence.observations:
        twin = observation.pairing and observation.pairing.operand(numbers.node, numbers.index)
        if twin and twin.content is not None and twin.content.shape == numbers.array.shape:
            yield _Twin(observation, twin.content.numpy())


def _gives(form: Form, dim: Dim, numbers: Numbers, entry: int, twins: list[_Twin]) -> bool:
    return all(
        _is_close(form.at(size), abs(twin.array.flat[entry]), numbers)
        for twin in twins
        if (size := twin.observation.at(dim)) is not None
    )


def _fitted(walk: Walk, numbers: Numbers, entry: int, twins: list[_Twin]) -> list[tuple[Form, Dim]]:
    """The sample fixes a factor, and the other exports must then bear one form out."""
    number = abs(float(numbers.array.flat[entry]))
    # With fewer digits, some form would fit by chance.
    if numbers.array.dtype.name not in ("float32", "float64") or not 0 < number < math.inf:
        return []
    fits = []
    for growth, dim in itertools.product(GROWTHS, _sizes(walk)):
        if (size := walk.sample.at(dim)) > 1 and all(it.observation.at(dim) for it in twins):
            form = growth.times(number / growth.at(size))
            fits += [(form, dim)] if _gives(form, dim, numbers, entry, twins) else []
    # Several fit where the exports differ in proportion. Only equal dims can be tied.
    return fits if len({(walk.sample.at(dim), form.at(2)) for form, dim in fits}) == 1 else []


def _sizes(walk: Walk) -> list[Dim]:
    """Each input's frozen dims, the last first, and the products of two of them."""
    sizes: dict[Dim, None] = {}
    for value in walk.model.graph.inputs:
        frozen = [dim for dim in (walk.fact(value).shape or ())[::-1] if walk.is_frozen(dim)]
        sizes |= dict.fromkeys([*frozen, *map(dims.product, itertools.combinations(frozen, 2))])
    return list(sizes)


def _is_close(first: float, second: float, numbers: Numbers) -> bool:
    return math.isclose(first, second, rel_tol=max(precision(numbers.array), _SINGLE_ROUNDINGS))
