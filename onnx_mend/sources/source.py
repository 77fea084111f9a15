"""The program that a model was, or is to be, exported from."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.files import ModelSource
from onnx_mend.sources.calling import Convention, conventions, named_results
from onnx_mend.verification.comparison import compare_outputs
from onnx_mend.verification.results import Feeds


class NotTaken(Exception):
    """The source raised an exception, so it does not take these inputs."""


class Source:
    """A function of numpy arrays. `bind` it to a model before it is run."""

    keys_bind = True

    def __init__(
        self, function: Callable[..., Any], exporter: Callable[..., ModelSource] | None = None
    ) -> None:
        self.function, self.exporter = function, exporter
        self.convention: Convention | None = None
        self.outputs: Sequence[str] = ()
        self.given: Feeds | None = None
        """The arguments of `export`. If there are any, there is no file to mend."""

    @property
    def entry(self) -> Callable[..., Any]:
        """The function whose parameters name the inputs."""
        return self.function

    @property
    def can_export(self) -> bool:
        """Whether it can make exports of its own."""
        return self.exporter is not None

    @property
    def is_exported_as_typed(self) -> bool:
        """Whether a model must have its very types. numpy widens floats unasked."""
        return False

    def bind(self, feeds: Feeds, outputs: Sequence[str]) -> None:
        """Finds how the function takes the inputs. Raises NotTaken, or UsageError for a misfit."""
        self.outputs, known = outputs, self.convention
        ways = [known] if known else conventions(self.entry, list(feeds))
        if not ways:
            raise UsageError(
                f"the source does not take the model's inputs ({', '.join(feeds)}) by name, "
                "in order, or as one dict"
            )
        errors = []
        for self.convention in ways:
            try:
                first = self.run(feeds)
            except NotTaken as error:
                errors.append(error)
                continue
            for found in compare_outputs(self.run(feeds), first)[:1]:
                raise UsageError(
                    f"the source is random: between two calls on the same inputs, {found}. "
                    "Switch off its dropout, or pass its noise in as an input."
                )
            return
        self.convention = known
        raise errors[0]

    def run(self, feeds: Feeds) -> Feeds:
        """The true outputs. Raises NotTaken."""
        named = named_results(self.call(feeds), self.outputs, self.keys_bind)
        return {name: self.as_array(it) for name, it in named.items()}

    def call(self, feeds: Feeds) -> Any:
        """What the function returns. Raises NotTaken."""
        try:
            with contextlib.redirect_stdout(io.StringIO()):  # it is called hundreds of times
                return self._call(feeds)
        except Exception as error:
            raise NotTaken(describe(error)) from error

    def _call(self, feeds: Feeds) -> Any:
        return self._apply(self.function, feeds)

    def export(self, feeds: Feeds) -> ModelSource:
        """A static export at the sizes of these inputs."""
        assert self.exporter is not None
        exported: ModelSource = self._apply(self.exporter, feeds)
        return exported

    def as_array(self, array: Any) -> Any:
        """One of the function's own arrays, as a numpy array."""
        return np.array(array)

    def _apply(self, function: Callable[..., Any], feeds: Feeds) -> Any:
        assert self.convention is not None
        args, kwargs = self.convention({name: it.copy() for name, it in feeds.items()})
        return function(*args, **kwargs)


def describe(error: BaseException) -> str:
    """The first line of the exception that began it all."""
    while error.__cause__ is not None:
        error = error.__cause__
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
