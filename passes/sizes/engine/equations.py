"""Holes, which stand for literals that may be baked, and the equations that solve them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim, Expr
from onnx_mend.ir_utils.dims.probes import Sample
from onnx_mend.ir_utils.graph.nodes import upstream_values
from onnx_mend.passes.sizes.engine.decisions import Answer, Candidate, Slot
from onnx_mend.passes.sizes.origins import layout

Candidates: TypeAlias = "Callable[[Sequence[Hole]], Sequence[Candidate[Dim]]]"
"""What a hole may be if no equation fixes it. It is given all holes that equal this one."""


@dataclass(frozen=True, eq=False)
class Hole:
    """A slot's size, which is unknown until an equation or a candidate settles it."""

    symbol: Expr
    slot: Slot
    candidates: Candidates

    @property
    def size(self) -> int | None:
        """Its size at the sample; None for an impossible literal, which tells nothing."""
        return None if self.slot.is_impossible else int(self.slot.literal)


@dataclass(frozen=True)
class Equation:
    """Two dims, with holes in them, that a node needs to be equal."""

    left: Dim
    right: Dim
    node: ir.Node


class Equations:
    """The holes of one solve, and what is known of them so far."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.origins = layout.Origins()
        self.holes: dict[Hashable, Hole] = {}
        self.pending: list[Equation] = []
        self.arises_at: dict[str, ir.Node] = {}
        """For each dim that has no formula, the node at whose output it can be measured."""
        self._by_name: dict[str, Hole] = {}
        self._answers: dict[str, Answer] = {}
        self._followers: dict[Dim, list[Hole]] = {}

    def open(self, key: Hashable, slot: Slot, candidates: Candidates) -> Answer:
        """The hole's answer so far, which is its own symbol while it is unsolved."""
        known = self.holes.get((key, slot.literal))
        symbol = known.symbol if known else dims.symbol(f"hole {len(self.holes):07}")
        hole = Hole(symbol, slot, candidates)
        self.holes[key, slot.literal] = self._by_name[str(symbol)] = hole
        if hole.size is not None:
            self.sample.sizes[str(symbol)] = hole.size
        return self._explain(str(symbol))

    def mark(self) -> tuple[int, int]:
        """Where the equations stand, for `cut_back`."""
        return len(self._answers), len(self.pending)

    def cut_back(self, mark: tuple[int, int]) -> None:
        """Forgets the answers and the equations that came after the mark."""
        while len(self._answers) > mark[0]:
            name, answer = self._answers.popitem()
            followers = self._followers.get(answer.dim, [])
            followers[:] = [hole for hole in followers if str(hole.symbol) != name]
        del self.pending[mark[1] :]

    def holes_in(self, *sizes: Dim) -> list[Hole]:
        """The holes in these dims, oldest first."""
        names = dims.symbols_of(*sizes)
        return [self._by_name[name] for name in sorted(names) if name in self._by_name]

    def is_solved(self, hole: Hole) -> bool:
        """Whether the hole has an answer, which may be in terms of other holes."""
        return str(hole.symbol) in self._answers

    def is_forced(self, hole: Hole) -> bool:
        """Whether an equation gave the answer, to it or to the hole that it equals."""
        answer = self._answers.get(str(hole.symbol))
        if answer is not None and (equal := self._by_name.get(str(answer.dim))):
            return self.is_forced(equal)
        return answer is not None and answer.choice is None

    @property
    def has_open_holes(self) -> bool:
        """Whether any hole has no answer."""
        return len(self._answers) < len(self._by_name)

    def equal_holes(self, hole: Hole) -> list[Hole]:
        """The hole, and all that were found to equal it."""
        found = [hole]
        for known in found:
            found += self._followers.get(known.symbol, ())
        return found

    def resolve(self, dim: Dim) -> Dim:
        """The dim with every solved hole replaced."""
        if isinstance(dim, int) or self._answers.keys().isdisjoint(dim.symbols):
            return self.origins.recall(dim)
        solved = [name for name in dim.symbols if name in self._answers]
        values = {name: self.resolve(self._answers[name].dim) for name in solved}
        return self.origins.recall(layout.substitute(dim, values))

    def assign(self, hole: Hole, answer: Answer) -> None:
        """Settles a hole."""
        self._answers[str(hole.symbol)] = answer
        if self.holes_in(answer.dim):
            self._followers.setdefault(answer.dim, []).append(hole)

    def state(self, left: Dim, right: Dim, node: ir.Node) -> None:
        """Adds an equation, and solves it if it can be solved now."""
        if not self.solve(left, right, Answer(0, forced_by=node)):
            self.pending.append(Equation(left, right, node))

    def solve_pending(self) -> None:
        """Tries the unsolved equations again, for as long as that helps."""
        count = -1
        while count != len(self._answers):
            count = len(self._answers)
            self.pending = [
                equation
                for equation in self.pending
                if not self.solve(equation.left, equation.right, Answer(0, None, equation.node))
            ]

    def is_circular(self, hole: Hole, dim: Dim) -> bool:
        """Whether this answer would define the hole by itself."""
        return hole in self.holes_in(self.resolve(dim))

    def admits(self, hole: Hole, dim: Dim) -> bool:
        """Whether the unsolved equations would allow this answer."""
        values = {str(hole.symbol): dim}
        for equation in self.pending:
            sides = [self.resolve(side) for side in (equation.left, equation.right)]
            holes = [it.symbol for it in self.holes_in(*sides)]
            if not self.arises_at.keys().isdisjoint(dims.symbols_of(*sides)):
                continue  # with no formula, there is nothing to compare
            if holes == [hole.symbol]:
                if not self.sample.agree(*(layout.substitute(side, values) for side in sides)):
                    return False
            elif hole.symbol in holes and self._outgrows(hole, dim, sides):
                return False
        return True

    def _outgrows(self, hole: Hole, dim: Dim, sides: Sequence[Dim]) -> bool:
        """Whether a product that equals a number would get a factor that grows."""
        is_fixed = any(isinstance(side, int) and side > 0 for side in sides)
        is_factor = any(dims.divide_exactly(it, hole.symbol) not in (None, 0) for it in sides)
        grows = not isinstance(dim, int) and not self.holes_in(dim)
        return is_fixed and is_factor and grows

    def solve(self, left: Dim, right: Dim, reason: Answer) -> bool:
        """Assigns holes so that the dims are equal. True if none is left in their difference."""
        left, right = self.resolve(left), self.resolve(right)
        if not self.holes_in(left - right):
            return True
        pairs = self._paired(layout.factors_of, left, right)
        pairs = pairs or self._paired(layout.parts_of, left, right)
        if pairs:
            solved = [self.solve(first, second, reason) for first, second in pairs]
            return all(solved)
        return self._solve_linear(left, right, reason) or self._solve_product(left, right, reason)

    def _paired(
        self, pieces_of: Callable[[Dim], tuple[Dim, ...]], left: Dim, right: Dim
    ) -> list[tuple[Dim, Dim]]:
        """Matches the dynamic factors, or parts, of two dims in memory order."""
        firsts: list[Dim] = list(pieces_of(left))
        seconds: list[Dim] = list(pieces_of(right))
        if len(firsts) < 2 or len(seconds) < 2:
            return []
        for piece in list(firsts):
            if piece in seconds:
                firsts.remove(piece)
                seconds.remove(piece)
        combine = dims.product if pieces_of is layout.factors_of else sum
        statics = [[p for p in side if isinstance(p, int)] for side in (firsts, seconds)]
        if combine(statics[0]) == combine(statics[1]):
            firsts = [piece for piece in firsts if not isinstance(piece, int)]
            seconds = [piece for piece in seconds if not isinstance(piece, int)]
        pairs = list(zip(firsts, seconds))
        fits = all(self._may_equal(*pair) and self.holes_in(*pair) for pair in pairs)
        return pairs if fits and len(firsts) == len(seconds) else []

    def _solve_linear(self, left: Dim, right: Dim, reason: Answer) -> bool:
        difference = left - right
        for hole in reversed(self.holes_in(difference)):
            name = str(hole.symbol)
            try:
                rest = dims.substitute(difference, {name: 0})
            except ZeroDivisionError:
                continue
            slope = dims.divide_exactly(difference - rest, hole.symbol)
            if slope is None or slope == 0 or name in dims.symbols_of(slope):
                continue
            value = dims.divide_exactly(-rest, slope)
            if value is None and isinstance(slope, int) and not self.holes_in(rest):
                value = -rest // slope if self.sample.at(rest) % slope == 0 else None
            if value is None or not self._may_equal(hole.symbol, value):
                continue
            if self._comes_too_late(hole, value):
                continue
            # An operand as it stands still has its origin.
            value = next((side for side in (left, right) if side == value), value)
            self.assign(hole, replace(reason, dim=value))
            return True
        return False

    def _comes_too_late(self, hole: Hole, dim: Dim) -> bool:
        """Whether the dim is known only after a node that would need it."""
        sources = [self.arises_at[it] for it in dims.symbols_of(dim) if it in self.arises_at]
        if not sources:
            return False
        tied = (it for it in self.holes.values() if hole in self.holes_in(self.resolve(it.symbol)))
        needing = {it.slot.node for it in tied}
        return any(it.producer() in needing for node in sources for it in upstream_values(node))

    def _solve_product(self, left: Dim, right: Dim, reason: Answer) -> bool:
        """Solves `k*u*v + rest == k*height*width + rest` from where the products came from."""
        difference = left - right
        terms = dims.terms_of(difference)
        unknown = [term for term in terms if self.holes_in(dims.from_terms([term]))]
        if len(unknown) != 1:
            return False
        monomial, coefficient = unknown[0]
        known = dims.divide_exactly(dims.from_terms(unknown) - difference, coefficient)
        if known is None:
            return False
        sides = (self.origins.recall(dim) for dim in (dims.from_terms([(monomial, 1)]), known))
        pairs = self._paired(layout.factors_of, *sides)
        solved = [self.solve(first, second, reason) for first, second in pairs]
        return bool(solved) and all(solved)

    def _may_equal(self, first: Dim, second: Dim) -> bool:
        if self.sample.covers(first, second):
            return self.sample.at(first) == self.sample.at(second)
        if any(self.sample.covers(dim) and self.holes_in(dim) for dim in (first, second)):
            # A literal may stand for an unknown hole, and not for a dim of unknown size.
            return all(self.holes_in(dim) for dim in (first, second))
        return self.sample.at(first) > 0 and self.sample.at(second) > 0

    def _explain(self, name: str) -> Answer:
        """A hole's answer is assumed if that of any hole that it is computed from is."""
        answer = self._answers.get(name)
        if answer is None:
            return Answer(self._by_name[name].symbol)
        sources = (self._explain(str(hole.symbol)) for hole in self.holes_in(answer.dim))
        choices = [it.choice for it in (answer, *sources) if it.choice is not None]
        choice = next((it for it in choices if not it.is_alone), choices[0] if choices else None)
        return Answer(self.resolve(answer.dim), choice, answer.forced_by)
