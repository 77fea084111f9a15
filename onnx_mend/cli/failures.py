"""The exit statuses, and what an exception means for the user."""

from __future__ import annotations

from typing import NamedTuple

from onnx_mend.ir_utils.errors import MendError, PassError

EXIT_FAULT = 1
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130
DEBUG_VARIABLE = "ONNX_MEND_DEBUG"


class Failed(NamedTuple):
    """Why a command did not succeed."""

    message: str
    status: int = EXIT_FAULT
    kind: str = ""
    """For an error that left no result: its kind in --json."""

    def as_data(self) -> dict[str, object]:
        """Such an error as JSON."""
        return {"ok": False, "error": {"kind": self.kind, "message": self.message}}


def explain(error: BaseException, can_skip_passes: bool) -> Failed:
    """The exception as one line, with no traceback."""
    message = " ".join(str(error).splitlines())
    if isinstance(error, KeyboardInterrupt):
        return Failed("interrupted", EXIT_INTERRUPTED, "Interrupted")
    if isinstance(error, MemoryError):
        return Failed("out of memory; --no-verify needs the least", kind="MemoryError")
    if isinstance(error, PassError):
        advice = f" (--skip-pass {error.pass_name} switches it off)"
        return Failed(message + advice * can_skip_passes, kind="PassError")
    if isinstance(error, MendError):
        return Failed(message, EXIT_BAD_INPUT, type(error).__name__)
    advice = f"This is a bug in onnx-mend; set {DEBUG_VARIABLE}=1 to see where"
    return Failed(f"{type(error).__name__}: {message}. {advice}", kind="InternalError")
