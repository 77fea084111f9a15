"""The exceptions that onnx-mend raises on purpose."""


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
        self.pass_name = pass_name
