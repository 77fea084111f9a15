"""The exceptions that onnx-mend raises on purpose."""

import difflib
from collections.abc import Collection


class MendError(Exception):
    """Base of every error that onnx-mend raises. Its message is written for the user."""


class ModelError(MendError):
    """The input is not a well-formed ONNX model, or cannot be read."""


class UsageError(MendError):
    """An option, expression, pipeline or contract is malformed or does not fit the model."""


class WriteError(MendError):
    """A result could not be written. Whatever was at that path is unchanged."""


class PassError(MendError):
    """A pass failed, or left the model invalid."""

    def __init__(self, pass_name: str, reason: str) -> None:
        super().__init__(f"pass {pass_name} failed: {reason}")
        self.pass_name, self._reason = pass_name, reason

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.pass_name, self._reason), vars(self)


def suggest(name: str, valid: Collection[str], count: int = 1) -> str:
    """A sentence that points from a misspelt name to the nearest valid ones."""
    nearest = [other for other in valid if other.casefold() == name.casefold()][:count]
    nearest = nearest or difflib.get_close_matches(name, valid, n=count, cutoff=0)
    listed = " or ".join(map(repr, nearest))
    return f"Did you mean {listed}?" if nearest else "There is none to choose from."
