"""The numbers that change an answer of the solver. Text tests hold each from both sides."""

SMALLEST_TELLING_SIZE = 5
"""A smaller number equals some dim by chance too often to be a sign of anything."""

LARGEST_EPSILON = 1e-4
"""A smaller number guards a division, and is no factor."""

MOST_CUTS = 4
"""More cuts or picks than this along one dynamic axis are the steps of an unrolled loop."""

LARGEST_DENOMINATOR = 4
"""A size is a simple fraction of another up to this denominator."""

LARGEST_HALVING_KERNEL = 2
"""A pool up to this kernel halves a map, and is seldom an adaptive pool."""

LARGEST_REPEATED_KERNEL = 3
"""Up to this kernel, the last of several like pools covers the map by chance."""

MOST_PYRAMID_CELLS = 8
"""A level of a pooling pyramid has at most this many cells along a side."""

SMALLEST_TELLING_OUTPUT = 4
"""An output's static dim of at least this size is suspect if the input had it too."""


class Cost:
    """What orders a Reshape's readings. A dearer one is tried if a cheaper one conflicts."""

    SLOT_DISTANCE = 0.1
    """For each axis of 1 between a dim of 1 and the axis that it is expected in."""
    OTHER_SIDE = 1.0
    """A dim of 1 joins the neighbour that it was not merged with."""
    GRID = 1.5
    """A split keeps its outer size."""
    SHARED_SLOT = 2.0
    """A dim of 1 joins a neighbour, though an axis of 1 is free."""
    TAKEN = 3.0
    """A dim of 1 joins an axis of 1 that belongs to another dim."""
    ONE_WINDOW = 4.0
    ONE_CELL = 4.5
    MOVED = 5.0
