"""Lets Hypothesis draw sizes, and shrink those at which something fails."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

MAX_EXAMPLES = 40


class _Found(Exception):
    """Tells Hypothesis to shrink the example."""


def explore(
    ranges: Mapping[str, range], fails: Callable[[dict[str, int]], bool], seed: int, home: Path
) -> None:
    """Calls `fails` on drawn numbers, and on ever smaller ones once it has said yes."""
    with _hypothesis_home(home):
        import hypothesis
        from hypothesis import strategies

        numbers = {name: strategies.integers(it[0], it[-1]) for name, it in ranges.items()}

        @hypothesis.seed(seed)
        @hypothesis.settings(
            max_examples=MAX_EXAMPLES,
            database=None,
            deadline=None,
            derandomize=False,
            phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
            report_multiple_bugs=False,
            suppress_health_check=list(hypothesis.HealthCheck),
            verbosity=hypothesis.Verbosity.quiet,
        )
        @hypothesis.given(strategies.fixed_dictionaries(numbers))
        def search(drawn: dict[str, int]) -> None:
            if fails(drawn):
                raise _Found

        with contextlib.suppress(_Found):
            search()


@contextlib.contextmanager
def _hypothesis_home(folder: Path) -> Iterator[None]:
    """Keeps Hypothesis's caches out of the working directory, and the caller's own setting."""
    from hypothesis import configuration

    previous = vars(configuration).get("__hypothesis_home_directory")  # it has no public reader
    configuration.set_hypothesis_home_dir(folder)
    try:
        yield
    finally:
        configuration.set_hypothesis_home_dir(previous)
