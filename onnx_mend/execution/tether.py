"""Runs another program so that it ends with ours, however ours ends.

A killed process cannot end its children. So this file, run as a script, stands between: it waits
on a pipe that only we hold open, and ends the program and all that it started when that closes.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence


def run_tethered(
    command: Sequence[str], folder: str | os.PathLike[str], timeout: float
) -> tuple[int, str]:
    """The exit status, negative for a signal, and stderr. Raises subprocess.TimeoutExpired."""
    watched, held = os.pipe()
    with (
        open(watched, "rb") as far_end,
        open(held, "wb") as tether,
        subprocess.Popen(
            [sys.executable, "-I", "-S", os.path.abspath(__file__), *command],
            cwd=folder,
            stdin=far_end,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
        ) as process,
    ):
        try:
            complaint = process.communicate(timeout=timeout)[1]
        finally:
            tether.write(b".")  # closing is not enough if a fork shares the pipe
            tether.close()
    status = process.returncode
    return _SIGNALLED - status if status > _SIGNALLED else status, complaint


_SIGNALLED = 128
"""A shell adds this to the number of the signal that ended a program."""


def _stand_between(command: Sequence[str]) -> int:
    program = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def watch() -> None:
        os.read(0, 1)
        if sys.platform == "win32":
            program.kill()
        else:
            os.killpg(0, signal.SIGKILL)  # the group is our own: a compiler starts a linker

    threading.Thread(target=watch, daemon=True).start()
    status = program.wait()
    return _SIGNALLED - status if status < 0 else status


if __name__ == "__main__":
    sys.exit(_stand_between(sys.argv[1:]))
