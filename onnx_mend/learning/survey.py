"""Chooses the sizes at which to ask a source what it does."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from onnx_mend.learning.formulas import Points, Sizes, Vector, chosen, count_of, points_of, sizes_at

FAR = 1 << 16
"""No dim is followed past this, or past 64 times its sample if that is more."""
SMALL = 4
"""A dim whose sample is no larger is mostly a batch, and stays small near the sample."""

Filter: TypeAlias = Callable[[Points], Vector]

_FAR_BY_SAMPLE = 64
_DRAWS = 4096
_DENSE = 4096
_STEPS_TO_TRUST = 3
_MOST_STUCK_DIMS = 5
_LONGEST_PERIOD = 64
_POPULAR = (16, 32, 64, 128, 256, 224, 96, 192, 512, 384, 640, 100, 48, 1024)


class Survey:
    """The sample, and the moves from it that the source follows. It gives no sizes twice."""

    def __init__(self, sample: Sizes, takes: Callable[[Sizes], bool], seed: int = 0) -> None:
        """`takes` tries the source at some sizes."""
        self.sample, self.names = dict(sample), list(sample)
        self._origin = np.array(list(sample.values()), np.int64)
        self._rng = np.random.default_rng(abs(seed))
        self._given = {tuple(self._origin)}
        moves = list(self._find_moves(takes))
        self._moves = np.array(moves, np.int64).reshape(len(moves), len(sample))
        """One row for each move: a stride along one dim, or along several that are tied."""
        self.free = [name for at, name in enumerate(self.names) if self._moves[:, at].any()]
        """The dims that the source takes at other sizes."""
        self._strides = np.array([it.max() for it in moves], np.int64)
        self._starts = np.array([self._origin[it.argmax()] for it in moves], np.int64)
        self._is_side = self._starts > SMALL
        if not self._is_side.any():
            self._is_side[-1:] = True

    def near(self, count: int) -> list[Sizes]:
        """Sizes around the sample: odd and unequal, tiny, round, and at every remainder."""
        kinds = (self._remainders(), self._smallest(), self._round(), self._scattered())
        mixed = (row for rows in itertools.zip_longest(*kinds) for row in rows if row is not None)
        rows = itertools.chain(self._same_area(), mixed if self.free else ())
        return list(itertools.islice(self._new(rows), count))

    def rays(self, factor: int) -> Iterator[Iterator[Sizes]]:
        """For each move, and then for the sides together, sizes that grow by a factor."""
        for direction in self._directions() if self.free else ():
            starts = np.maximum(self._starts, 1)
            end = np.maximum(FAR, _FAR_BY_SAMPLE * starts)
            count = math.ceil(math.log((end / starts)[direction > 0].max(), factor))
            targets = [np.minimum(starts * factor**it, end) + 1 for it in range(1, count + 1)]
            yield self._new([self._moved(direction * self._steps_to(it)) for it in targets])

    def around(self, members: Sequence[Sizes], allows: Filter, count: int) -> list[Sizes]:
        """Random sizes that differ from some member in some dims."""
        if not self.free:
            return []
        rows = np.array([[it[name] for name in self.names] for it in members])
        rows = rows[self._rng.integers(len(rows), size=_DRAWS)]
        for move, stride in zip(self._moves, self._strides):
            size = rows[:, (move != 0).argmax()]
            wanted = self._rng.integers(1, 2 * np.maximum(size, SMALL) + stride)
            step = self._rng.choice([1, stride, stride], _DRAWS)
            shift = (wanted - size) // step * step * self._rng.integers(2, size=_DRAWS)
            rows = rows + shift[:, None] * (move // stride)
        points = self._valid(rows)
        return self.take(chosen(points, allows(points)), count)

    def lines(self, sizes: Sizes, is_dense: bool = False) -> Iterator[Points]:
        """Sizes along each move from these, and along the sides together, the nearest first."""
        reach = max(FAR, _FAR_BY_SAMPLE * int(self._origin.max(initial=0)))
        steps = np.arange(1, reach if is_dense else _DENSE)
        steps = np.concatenate(
            [steps, np.geomspace(steps[-1], _FAR_BY_SAMPLE * reach, 200).astype(np.int64)]
        )
        both_ways = np.stack([-steps, steps], 1).ravel()
        start = np.array([sizes[name] for name in self.names])
        for direction in self._directions() if self.free else ():
            unit = direction @ (self._moves // self._strides[:, None])
            yield self._valid(start + both_ways[:, None] * unit)

    def mirrored(self, listed: Iterable[Sizes]) -> list[Sizes]:
        """The same sizes with two sides swapped. What happens at one side mostly does at both."""
        sides = [it for it in self.free if self.sample[it] > SMALL]
        pairs = list(itertools.combinations(sides, 2))
        swapped = ({**it, one: it[other], other: it[one]} for it in listed for one, other in pairs)
        return list(self._new([it[name] for name in self.names] for it in swapped))

    def take(self, points: Points, count: int) -> list[Sizes]:
        """The first of these points that are new."""
        rows = (list(sizes_at(points, index).values()) for index in range(count_of(points)))
        return list(itertools.islice(self._new(rows), count))

    def points(self, listed: Iterable[Sizes]) -> Points:
        """A list of sizes, by dim."""
        return points_of(self.names, listed)

    def _find_moves(self, takes: Callable[[Sizes], bool]) -> Iterator[Vector]:
        """Each dim alone; then those that do not move alone, in pairs and all together."""
        verdicts: dict[tuple[int, ...], bool] = {}

        def is_taken(row: Vector) -> bool:
            if (key := tuple(row)) not in verdicts:
                self._given.add(key)
                verdicts[key] = row.min() > 0 and takes(dict(zip(self.names, row.tolist())))
            return verdicts[key]

        def move_of(group: Sequence[int]) -> Vector | None:
            unit = np.isin(np.arange(len(self.names)), group).astype(np.int64)
            for stride, sign in itertools.product(_strides(self._origin[group[0]]), (1, -1)):
                rows = (self._origin + sign * stride * it * unit for it in itertools.count(1))
                if all(map(is_taken, itertools.islice(rows, _STEPS_TO_TRUST))):
                    return stride * unit
            return None

        alone = [move_of([index]) for index in range(len(self.names))]
        yield from (it for it in alone if it is not None)
        stuck = [index for index, it in enumerate(alone) if it is None][:_MOST_STUCK_DIMS]
        pairs = [it for it in map(move_of, itertools.combinations(stuck, 2)) if it is not None]
        together = move_of(stuck) if len(stuck) > 2 and not pairs else None
        yield from pairs if together is None else [together]

    def _same_area(self) -> Iterator[list[int]]:
        """Two sides that cannot move may still trade factors, and keep the count of patches."""
        stuck = [it for it in self.names if it not in self.free and self.sample[it] > SMALL]
        for (longer, shorter), factor in itertools.product(
            itertools.permutations(stuck, 2), (2, 4)
        ):
            sizes = {longer: self.sample[longer] * factor, shorter: self.sample[shorter] // factor}
            yield list((self.sample | sizes).values())

    def _remainders(self) -> Iterator[Vector]:
        """The sides move at different paces, so that they are unequal."""
        paces = np.resize([-1, 3, -5], len(self._moves))
        odd = 5 + 6 * np.arange(len(paces)) + self._starts % 2
        for turn in range(_LONGEST_PERIOD):
            steps = (odd + paces * turn) % _LONGEST_PERIOD
            steps = np.where(self._strides > 1, steps % 7, steps)
            yield self._moved(np.where(self._is_side, steps, (turn + 1) % 3))

    def _smallest(self) -> Iterator[Vector]:
        least = self._steps_to(1)
        for step in range(_LONGEST_PERIOD):
            for direction in self._directions() if step < SMALL else [self._is_side]:
                yield self._moved(direction * (least + step))

    def _round(self) -> Iterator[Vector]:
        """Equal sides, and sides that are odd or even at every halving."""
        reach = 4 * max(self._starts)
        for size in (it for it in _POPULAR if it <= reach):
            for target in (size + 1, size - 1, size) if size & (size - 1) == 0 else (size,):
                yield self._moved(self._is_side * self._steps_to(target))
        for direction in self._directions():
            yield self._moved(direction * self._steps_to(2 * self._starts))

    def _scattered(self) -> Iterator[Vector]:
        most = np.where(self._is_side, np.maximum(2.5 * self._starts, 24), 6)
        for _ in range(_DRAWS):
            yield self._moved(self._steps_to(np.ceil(self._rng.uniform(0, most)).astype(np.int64)))

    def _directions(self) -> list[Vector]:
        alone = list(np.eye(len(self._moves), dtype=np.int64))
        return [*alone, self._is_side.astype(np.int64)] if self._is_side.sum() > 1 else alone

    def _steps_to(self, target: Vector | int) -> Vector:
        """How many strides bring each move to a size, or just past it."""
        return np.asarray(-((self._starts - target) // self._strides))

    def _moved(self, steps: Vector) -> Vector:
        return np.asarray(self._origin + steps @ self._moves)

    def _valid(self, rows: Vector) -> Points:
        return dict(zip(self.names, rows[rows.min(1) > 0].T))

    def _new(self, rows: Iterable[Iterable[int]]) -> Iterator[Sizes]:
        for row in map(tuple, rows):
            if row not in self._given and min(row) > 0:
                self._given.add(row)
                yield dict(zip(self.names, map(int, row)))


def _strides(size: int) -> list[int]:
    """The strides that a model may need, given that it takes this size."""
    small = (it for it in range(1, math.isqrt(size) + 1) if size % it == 0)
    divisors = {each for it in small for each in (it, size // it)}
    return sorted(divisors | {1} | {it for it in (2, 4, 8, 16, 32) if size % it == 1})


def distance(first: Sizes, second: Sizes) -> float:
    """How many doublings lie between two sizes."""
    return sum(abs(math.log2((size + 1) / (second[name] + 1))) for name, size in first.items())
