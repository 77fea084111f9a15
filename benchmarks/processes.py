"""Times whole processes, on Linux and macOS.

A child's peak memory starts at its parent's, so the benchmarks never import onnx themselves: they
hand that work to `in_child`.
"""

from __future__ import annotations

import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
Command = Sequence[str | Path]

ONNX_MEND = (sys.executable, "-m", "onnx_mend")
MODELS = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}
_DOWNLOAD = "import sys, huggingface_hub as hub; print(hub.hf_hub_download(*sys.argv[1:]))"


@dataclass(frozen=True)
class Cost:
    """What a process took, or why it failed."""

    seconds: float
    cpu_seconds: float
    megabytes: float
    error: str | None = None


def measure(command: Command) -> Cost:
    """Runs a command once."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        last_line = log.read().strip().rpartition("\n")[2]
    error = f"exit {process.returncode}: {last_line}" if process.returncode else None
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(seconds, usage.ru_utime + usage.ru_stime, peak / 1e6, error)


def measure_in_turn(
    commands: Mapping[str, Command], repeats: int, outputs: Iterable[Path] = ()
) -> dict[str, Cost]:
    """The median cost of each command. They take turns, so a busy spell slows them all."""
    runs: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(repeats):
        for output in outputs:  # before it replaces a file, onnx-mend alone waits for the disk
            output.unlink(missing_ok=True)
        for name, command in commands.items():
            runs[name].append(measure(command))
    return {
        name: Cost(
            statistics.median(cost.seconds for cost in costs),
            statistics.median(cost.cpu_seconds for cost in costs),
            max(cost.megabytes for cost in costs),
            next((cost.error for cost in costs if cost.error), None),
        )
        for name, costs in runs.items()
    }


def in_child(function: Callable[..., T], *arguments: Any) -> T:
    """Calls a function in another process."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def find_models(given: Sequence[Path], python: str) -> dict[str, Path]:
    """The given files, or else the three public models, downloaded with that interpreter."""
    for path in given:
        if not path.is_file():
            sys.exit(f"{path} is not a file")
    return {str(path): path for path in given} or {
        name: download(python, *source) for name, source in MODELS.items()
    }


def download(python: str, repository: str, file: str) -> Path:
    """The path of a public model, which that interpreter downloads."""
    done = subprocess.run([python, "-c", _DOWNLOAD, repository, file], stdout=subprocess.PIPE)
    if done.returncode:
        sys.exit(
            f"cannot download {repository}: install benchmarks/requirements.txt, or name files"
        )
    return Path(os.fsdecode(done.stdout.strip()))


def describe_machine() -> str:
    """One line to keep with the figures."""
    system = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    return f"{system}, load {os.getloadavg()[0]:.1f}, Python {platform.python_version()}"


def print_row(*cells: object) -> None:
    """One row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*titles: str) -> None:
    """The first two rows of a Markdown table."""
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")
