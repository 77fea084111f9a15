"""A program is a term with what the solver must know of it: its rule, standing and limits."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.rules.rule import Rival
from onnx_mend.passes.sizes.generators.terms import Array, Term


class UnrestorableError(Exception):
    """A tensor's content at other sizes cannot be known. The message says why."""


class Kind(enum.IntEnum):
    """What a program claims of its tensor, the safest claim first."""

    UNCHANGED = enum.auto()
    UNIFORM = enum.auto()
    LENGTH = enum.auto()
    COUNT = enum.auto()
    SIZE = enum.auto()
    INDICES = enum.auto()
    LINEAR = enum.auto()
    BAND = enum.auto()
    COVERAGE = enum.auto()
    SHIFT_MASK = enum.auto()
    BORDER = enum.auto()
    PERIODIC = enum.auto()
    WAVE = enum.auto()
    UPSAMPLED = enum.auto()
    TABLE = enum.auto()
    CONTINUED = enum.auto()
    INTERPOLATED = enum.auto()


class Variant(enum.StrEnum):
    """The readings that several families share, or that have a rule of their own."""

    FIXED_STEP = "fixed-step"
    BY_SIZE = "by-size"
    BY_STEPS = "by-steps"
    BY_LONGER_SIDE = "by-longer-side"
    BY_SHORTER_SIDE = "by-shorter-side"
    ROW_LENGTH = "row-length"
    AFTER_CACHE = "after-cache"
    EARLY_POSITION = "early-position"
    DISTANCE_LOOKUP = "distance-lookup"
    TRANSPOSED = "transposed"
    CENTRE_CROP = "centre-crop"
    LOGITS = "logits"
    FIRST_ROWS = "first-rows"
    WIDTH_FIRST = "width-first"
    HEIGHT_FIRST = "height-first"


@dataclass(frozen=True)
class Program:
    """One way to make a tensor at any size."""

    term: Term
    kind: Kind
    reading: str = ""
    """What tells it from its rivals. Tensors that offer the same reading take it together."""
    is_evident: bool = True
    """Whether the file alone speaks for it. If not, it takes an example or the user's word."""
    limits: tuple[Limit, ...] = ()
    """Outside these it would run and be wrong, or might be."""
    reach: tuple[Limit, ...] = ()
    """Outside these it fails by itself, at the end of a table."""
    error: float = 0
    """How far the source's own rounding may have moved an entry, beyond that of its type."""
    doubts: tuple[Doubt, ...] = ()
    """The rivals of which its content shows a sign."""
    refuted: tuple[Rival, ...] = ()
    """The rivals that its place in the graph rules out."""
    is_by_distance: bool = False
    """Whether it goes by how far each key lies from its query, which is the last if it is alone."""

    @property
    def name(self) -> tuple[Kind, str]:
        """What identifies it among its rivals."""
        return self.kind, self.reading

    def then(self, step: Callable[[Term], Term]) -> Program:
        """This program with one more step."""
        return replace(self, term=step(self.term))

    def content(self, sizes: Mapping[str, int]) -> Array | None:
        """Its entries at these sizes. None if it keeps nodes of the graph, or has none there."""
        try:
            return self.term.evaluate(lambda dim: dims.evaluate(dim, sizes))
        except (TypeError, LookupError, ValueError, ZeroDivisionError):
            return None

    def __str__(self) -> str:
        return str(self.term)


def ranked(programs: Iterable[Program]) -> list[Program]:
    """The distinct programs in their order, the evident ones first."""
    distinct: list[Program] = []
    for program in sorted(programs, key=lambda program: not program.is_evident):
        if not any(program.name == p.name or program.term == p.term for p in distinct):
            distinct.append(program)
    return distinct


def doubted(programs: Iterable[Program]) -> list[Program]:
    """The programs as ones that the file alone does not speak for."""
    return [replace(program, is_evident=False) for program in programs]


def combine(
    parts: Sequence[Sequence[Program]], join: Callable[[list[Term]], Term]
) -> list[Program]:
    """Joins the best of each part, and then each rival reading wherever a part offers it."""
    if not all(parts):
        return []
    rivals = dict.fromkeys(p.name for part in parts for p in part[1:])
    best = [part[0] for part in parts]
    programs = [_joined(best, join, next((p.reading for p in best if p.reading), ""))]
    for rival in rivals:
        chosen = [next((p for p in part if p.name == rival), part[0]) for part in parts]
        programs.append(_joined(chosen, join, rival[1]))
    return ranked(programs)


def _joined(chosen: Sequence[Program], join: Callable[[list[Term]], Term], reading: str) -> Program:
    return Program(
        join([program.term for program in chosen]),
        max(program.kind for program in chosen),
        reading,
        all(program.is_evident for program in chosen),
        tuple(dict.fromkeys(limit for program in chosen for limit in program.limits)),
        tuple(dict.fromkeys(limit for program in chosen for limit in program.reach)),
        max(program.error for program in chosen),
        tuple(dict.fromkeys(doubt for program in chosen for doubt in program.doubts)),
        is_by_distance=any(program.is_by_distance for program in chosen),
    )
