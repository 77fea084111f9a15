"""Bounds the solver's work. It counts steps and not seconds, so every machine answers alike."""

from __future__ import annotations

from dataclasses import dataclass

# A step is one node in one walk, or as much other work: about a fifth of a millisecond.
SEARCH_STEPS = 50_000
"""For all solutions of one repair together."""
RIVAL_STEPS = 30_000
"""For the rivals of one solution. One that is not solved for counts as surviving."""
HINT_STEPS = 15_000
"""For the flags that a refusal offers."""
STEPS_TO_TEST_A_NODE = 4
"""For each solution, which is then loaded, edited and run."""
LEAST_SOLVES = 4
"""Each budget allows these, however large the model is."""


@dataclass
class Budget:
    """The steps that are left for one purpose."""

    steps: float
    solves: int = 0

    @property
    def is_spent(self) -> bool:
        """Whether no further solve may begin."""
        return self.steps <= 0 and self.solves >= LEAST_SOLVES

    def charge(self, steps: float) -> None:
        """Counts one solve."""
        self.steps -= steps
        self.solves += 1
