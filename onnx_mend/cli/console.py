"""Everything that the command line prints goes through here."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import threading
import time
from collections.abc import Iterable, Mapping
from typing import TextIO

from onnx_mend.cli.failures import Failed
from onnx_mend.ir_utils.errors import WriteError
from onnx_mend.report import JSON_VERSION
from onnx_mend.report.text import Line, Tone, Toned, printable

_COLOURS: dict[Tone, int] = {"heading": 1, "faint": 2, "bad": 31, "good": 32, "doubtful": 33}
_ERASE_LINE = "\r\x1b[K"
_SECONDS_BEFORE_PROGRESS = 0.5
_SECONDS_BETWEEN_UPDATES = 0.1
_SECONDS_BETWEEN_LOG_LINES = 10.0
_COLUMNS_OF_A_LOG = 120


class Console:
    """Results go to stdout; progress and errors to stderr. Progress shows inside a `with`."""

    def __init__(self, as_json: bool = False) -> None:
        self.as_json = as_json
        self.quiet = False
        self.subject: str | None = None
        """The model that the command works on."""
        self._activity: str | None = None
        self._is_shown = False
        self._lock = threading.RLock()
        self._done = threading.Event()

    def __enter__(self) -> Console:
        with contextlib.suppress(RuntimeError):  # memory is too short for a thread
            threading.Thread(target=self._show_progress, daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._done.set()
            self._erase_progress()

    @property
    def width(self) -> int:
        """The columns that a result may take."""
        return _columns(sys.stdout)

    def progress(self, activity: str) -> None:
        """Says what is going on. It is shown once the work has taken a while."""
        self._activity = activity

    def show(self, lines: Iterable[Line], data: Mapping[str, object]) -> None:
        """Prints a command's result: as text, as JSON, or not at all."""
        self._activity = None
        if self.as_json:
            self._print_json(data)
        self.say(lines)

    def say(self, lines: Iterable[Line]) -> None:
        """Prints a part of the result, if that is to be text."""
        if not (self.as_json or self.quiet):
            self.print(lines)

    def print(self, lines: Iterable[Line] = ()) -> None:
        """Prints to stdout."""
        self._write_lines(sys.stdout, lines)

    def dump(self, text: str) -> None:
        """Prints several lines to stderr."""
        self._write_lines(sys.stderr, ([line] for line in text.split("\n")))

    def error(self, message: str) -> None:
        """Prints one line to stderr."""
        self._write_lines(sys.stderr, [[Toned("error: ", "bad"), message]])

    def fail(self, failed: Failed) -> None:
        """Reports why the command did not succeed. If that left no result, it is the JSON."""
        if self.as_json and failed.kind:
            with contextlib.suppress(WriteError):  # the first error matters more
                self._print_json(failed.as_data())
        self.error(failed.message)

    def _print_json(self, data: Mapping[str, object]) -> None:
        self._write(sys.stdout, json.dumps({"version": JSON_VERSION, **data}, indent=2) + "\n")

    def _write_lines(self, stream: TextIO, lines: Iterable[Line]) -> None:
        colour = _is_terminal(stream) and not os.environ.get("NO_COLOR")
        rendered = ("".join(_render(part, colour) for part in line) for line in lines)
        self._write(stream, "".join(f"{line.rstrip()}\n" for line in rendered))

    def _write(self, stream: TextIO, text: str) -> None:
        with self._lock:
            self._erase_progress()
            _send(stream, text)

    def _show_progress(self) -> None:
        """A terminal gets one line that changes, and a log a new line now and then."""
        started, is_log = time.monotonic(), not _is_terminal(sys.stderr)
        delay = _SECONDS_BEFORE_PROGRESS
        while not self._done.wait(_SECONDS_BETWEEN_LOG_LINES if is_log else delay):
            delay = _SECONDS_BETWEEN_UPDATES
            with self._lock:
                if self._activity and not self.quiet and not self._done.is_set():
                    status = f"{time.monotonic() - started:5.1f} s  {printable(self._activity)}"
                    status = status[: _columns(sys.stderr) - 1]
                    _send(sys.stderr, f"{status}\n" if is_log else _ERASE_LINE + status)
                    self._is_shown = not is_log

    def _erase_progress(self) -> None:
        if self._is_shown:
            self._is_shown = False
            _send(sys.stderr, _ERASE_LINE)


def _render(part: str | Toned, colour: bool) -> str:
    if isinstance(part, str):
        return printable(part)
    text = printable(part.text)
    return f"\x1b[{_COLOURS[part.tone]}m{text}\x1b[0m" if colour else text


def _is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def _columns(stream: TextIO | None) -> int:
    """Not shutil's: it asks the process's own stdout, which `own_stdout` has taken away."""
    with contextlib.suppress(KeyError, ValueError):
        return max(int(os.environ["COLUMNS"]), 1)
    if stream is not None and stream.isatty():
        with contextlib.suppress(OSError):
            return os.get_terminal_size(stream.fileno()).columns or 80
    return _COLUMNS_OF_A_LOG


def _send(stream: TextIO | None, text: str) -> None:
    if stream is None:  # the program was started with it closed
        return
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except OSError as error:
        # Otherwise the interpreter tries again on its way out, and complains.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        # A reader that has seen enough, such as `head`, takes nothing from the work.
        if stream is sys.stdout and not isinstance(error, BrokenPipeError):
            raise WriteError(f"cannot write to standard output: {error.strerror}") from error
