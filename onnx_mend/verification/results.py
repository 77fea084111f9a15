"""What verification is asked for, and what it answers."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
import numpy.typing as npt

from onnx_mend.ir_utils.errors import UsageError

Array: TypeAlias = npt.NDArray[Any]
Feeds: TypeAlias = dict[str, Array]
Sizes: TypeAlias = Mapping[str, int]
Status: TypeAlias = Literal["passed", "failed", "skipped"]

DEFAULT_TIME_LIMIT = 60.0


@dataclass(frozen=True)
class CheckResult:
    """The outcome of one check. A check that did not run is skipped, and `detail` says why."""

    name: str
    status: Status
    detail: str = ""
    sizes: Sizes = field(default_factory=dict)
    """The input dims at which the check failed, or last ran."""
    node: str | None = None

    def __str__(self) -> str:
        where = f" at {format_sizes(self.sizes)}" if self.sizes and self.status == "failed" else ""
        return f"{self.name} {self.status}{where}: {self.detail}"


@dataclass(frozen=True, kw_only=True)
class VerifyOptions:
    """How models are fed and how long they may run."""

    inputs: Mapping[str, Array] = field(default_factory=dict)
    """The user's own inputs. They are used as they are, and repeated or cut for other sizes."""
    input_ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """The lowest and the highest value to generate for an input, both included."""
    seed: int | None = None
    """None is 0 for a repair, whose verdict must not vary, and a new seed for a comparison."""
    time_limit: float = DEFAULT_TIME_LIMIT
    """Seconds for all checks together."""
    progress: Callable[[str], None] | None = None


def format_sizes(sizes: Sizes) -> str:
    """Sizes as `batch=2, seq=7`."""
    return ", ".join(f"{name}={size}" for name, size in sizes.items()) or "its static sizes"


def load_inputs(path: str | os.PathLike[str]) -> Feeds:
    """Reads an .npz file that holds an array for each input, under the input's name."""
    hint = "Write it with numpy.savez(path, input_name=array, ...)."
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            inputs = {name: archive[name] for name in archive.files}
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from error
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise UsageError(f"{path} is not an .npz file of arrays ({error}). {hint}") from error
    if not inputs or not all(isinstance(array, np.ndarray) for array in inputs.values()):
        raise UsageError(f"{path} does not hold arrays alone. {hint}")
    return inputs
