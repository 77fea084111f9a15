"""The sizes at which two readings of a graph part, although they agree at ordinary ones."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Atom, Dim
from onnx_mend.ir_utils.dims.search import Conditions, Wish
from onnx_mend.ir_utils.graph.nodes import is_standard, optional_input, typed_attribute
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.verification.results import Sizes
from onnx_mend.verification.sizes.space import SizeSpace

MAX_DIMS = 6
MAX_STRIDE = 32
MAX_THRESHOLD = 1024
MAX_THRESHOLDS = 3

_COMPARISONS = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Min", "Max", "Clip", "Trilu")


class Edges:
    """Edge sizes, each of which differs from `base` in as little as the conditions allow."""

    def __init__(self, space: SizeSpace, analysis: ShapeAnalysis, base: Sizes) -> None:
        self._space, self._analysis, self._base = space, analysis, base
        self._extents = [name for name in space.names if name not in space.row_dims][:MAX_DIMS]
        shapes = (fact.shape or () for fact in analysis.facts.values())
        self._dims = sorted(
            {dim for shape in shapes for dim in shape if analysis.is_resolved(dim)}, key=repr
        )

    def smallest(self) -> Iterator[Sizes]:
        """Each dim at 1, where it broadcasts and is squeezed, or at the least that it takes."""
        for name in [*self._extents, *self._space.row_dims[:1]]:
            least = self._space.near(self._base, {name: 1}) or self._space.toward(
                self._base, name, 1
            )
            if least is not None:
                yield least

    def empty(self, name: str) -> Iterator[Sizes]:
        """A dim at 0, as a cache's is at first, with the dims that count it shortened to match."""
        relations = (it for it in self._space.conditions.relations if it.left != 1)
        wishes = {other: Wish(size) for other, size in self._base.items()}
        wishes[name] = Wish.exactly(0)
        if (found := Conditions(relations, self._space.names).solve(wishes)) is not None:
            yield found

    def remainders(self) -> Iterator[Sizes]:
        """Every remainder of each dim's stride. The dims move together, at different paces."""
        strides = {name: self._stride(name) for name in self._extents}
        for step in range(1, max(strides.values(), default=1)):
            sizes = self._base
            for index, (name, stride) in enumerate(strides.items()):
                size = self._base[name] + (-step if index % 2 else step) % stride
                moved = (size, size - stride) if size > stride else (size,)
                trials = ({**sizes, name: it} for it in moved)
                sizes = next(filter(self._space.allows, trials), sizes)
            yield sizes

    def thresholds(self) -> Iterator[Sizes]:
        """Both sides of each size at which a window fills, or a Resize's scale crosses 1."""
        windows = sorted(size for size in self._windows() if 1 < size <= MAX_THRESHOLD)
        for name in self._extents:
            own = sorted({*self._crossings(name), *self._caps(name)})
            for size in dict.fromkeys([*own[-MAX_THRESHOLDS:], *windows[-MAX_THRESHOLDS:]]):
                for wanted in (size + max(size // 8, 2), size - max(size // 8, 1)):
                    if (found := self._space.toward(self._base, name, wanted)) is not None:
                        yield found

    def _stride(self, name: str) -> int:
        """The largest number that the dim is divided by."""
        divisors = (atom.args[1] for atom in self._atoms(name) if atom.kind == "floordiv")
        return min(max((it for it in divisors if isinstance(it, int)), default=1), MAX_STRIDE)

    def _caps(self, name: str) -> Iterator[int]:
        """The sizes at which a `min` or a `max` changes sides."""
        for atom in self._atoms(name):
            if atom.kind in ("min", "max"):
                yield from self._meeting(name, atom.args[0], atom.args[1])

    def _crossings(self, name: str) -> Iterator[int]:
        for node in self._analysis.model.graph:
            if is_standard(node, "Resize", "Upsample"):
                shapes = (self._shape(it) for it in (optional_input(node, 0), node.outputs[0]))
                for before, after in zip(*shapes):
                    yield from self._meeting(name, before, after)

    def _meeting(self, name: str, first: Dim, second: Dim) -> Iterator[int]:
        """The size of one dim at which two expressions change their order, if they do."""
        gap = first - second
        if name not in dims.symbols_of(gap) or not dims.symbols_of(gap) <= self._base.keys():
            return

        def is_above(size: int) -> bool:
            return dims.evaluate(gap, {**self._base, name: size}) > 0

        low, high = 1, MAX_THRESHOLD
        try:
            while high - low > 1 and is_above(low) != is_above(high):
                middle = (low + high) // 2
                low, high = (middle, high) if is_above(middle) == is_above(low) else (low, middle)
        except ZeroDivisionError:
            return
        yield from [high] * (high - low == 1 and high > 2)

    def _windows(self) -> set[int]:
        """The whole numbers that positions are compared with, and attention's local windows."""
        found = set()
        for node in self._analysis.model.graph:
            found.add(typed_attribute(node, "local_window_size", 0))
            if is_standard(node, *_COMPARISONS):
                facts = [self._analysis.fact(value) for value in node.inputs]
                if any(fact.shape and fact.static_shape is None for fact in facts):
                    found.update(
                        abs(it.ints[0]) for it in facts if len(it.ints or ()) == 1 and it.ints
                    )
            elif is_standard(node, "Add", "Sub"):
                found.update(self._offsets_compared(node))
        return found

    def _offsets_compared(self, node: ir.Node) -> Iterator[int]:
        """The window in `key > query - window`."""
        if any(is_standard(use.node, *_COMPARISONS) for use in node.outputs[0].uses()):
            numbers = (self._analysis.fact(value).ints or () for value in node.inputs)
            yield from (abs(it[0]) for it in numbers if len(it) == 1)

    def _shape(self, value: ir.Value | None) -> tuple[Dim, ...]:
        return self._analysis.fact(value).shape or ()

    def _atoms(self, name: str) -> Iterator[Atom]:
        pending = [dim for dim in self._dims if name in dims.symbols_of(dim)]
        seen: set[Atom] = set()
        while pending:
            for atom in itertools.chain.from_iterable(it for it, _ in dims.terms_of(pending.pop())):
                if atom not in seen and name in dims.symbols_of(*atom.args):
                    seen.add(atom)
                    pending += atom.args
                    yield atom
