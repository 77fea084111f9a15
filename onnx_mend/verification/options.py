"""What verification is asked for."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.graph.nodes import required_inputs
from onnx_mend.verification.data_sets import WHAT_IS_TAKEN, data_sets, read_tensors
from onnx_mend.verification.results import Array, Feeds

DEFAULT_TIME_LIMIT = 60.0

Libraries: TypeAlias = "str | os.PathLike[str] | Iterable[str | os.PathLike[str]]"


@dataclass(frozen=True, kw_only=True)
class VerifyOptions:
    """How models are fed and how long they may run."""

    inputs: Mapping[str, Array] = field(default_factory=dict)
    """The user's own inputs. They are used as they are, and repeated or cut for other sizes."""
    data_set: Path | None = None
    """A folder of such inputs. `for_model` reads it, as only the model tells their names."""
    input_ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """The lowest and the highest value to generate for an input, both included."""
    seed: int | None = None
    """None is 0 for a repair, whose verdict must not vary, and a new seed for a comparison."""
    time_limit: float = DEFAULT_TIME_LIMIT
    """Seconds for all checks together."""
    progress: Callable[[str], None] | None = None
    custom_ops: tuple[str, ...] = ()
    """The absolute paths of libraries with the user's own kernels."""

    @classmethod
    def of(
        cls,
        inputs: Mapping[str, npt.ArrayLike] | str | os.PathLike[str] | None = None,
        input_ranges: Mapping[str, tuple[float, float]] | None = None,
        seed: int | None = None,
        time_limit: float | None = None,
        progress: Callable[[str], None] | None = None,
        custom_ops: Libraries = (),
    ) -> VerifyOptions:
        """The options for the library's arguments, of which None means the default."""
        data_set = None
        if isinstance(inputs, str | os.PathLike) and os.path.isdir(inputs):
            data_set, inputs = data_sets(inputs)[0], None
        given = load_arrays(inputs) if isinstance(inputs, str | os.PathLike) else inputs or {}
        return cls(
            inputs={name: np.asarray(array) for name, array in given.items()},
            data_set=data_set,
            input_ranges=input_ranges or {},
            seed=seed,
            time_limit=DEFAULT_TIME_LIMIT if time_limit is None else time_limit,
            progress=progress,
            custom_ops=_library_paths(custom_ops),
        )

    def for_model(self, model: ir.Model) -> VerifyOptions:
        """The options with the data set's tensors as the inputs."""
        if self.data_set is None:
            return self
        names = [value.name or "" for value in required_inputs(model)]
        return replace(self, inputs=read_tensors(self.data_set, "input", names), data_set=None)

    def without(self, names: Collection[str]) -> VerifyOptions:
        """The options with no array and no range for these inputs."""
        inputs = {name: it for name, it in self.inputs.items() if name not in names}
        ranges = {name: it for name, it in self.input_ranges.items() if name not in names}
        return replace(self, inputs=inputs, input_ranges=ranges)

    def announce(self, activity: str) -> None:
        """Tells whoever watches what is being done."""
        if self.progress is not None:
            self.progress(activity)


def _library_paths(given: Libraries) -> tuple[str, ...]:
    paths = [given] if isinstance(given, str | os.PathLike) else list(given)
    for path in paths:
        if not os.path.isfile(path):
            raise UsageError(f"the library of custom operators {os.fspath(path)!r} is not a file")
    return tuple(dict.fromkeys(map(os.path.abspath, paths)))


def load_arrays(path: str | os.PathLike[str]) -> Feeds:
    """Reads an .npz file that holds arrays under their names. Nothing is unpickled."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = {name: archive[name] for name in archive.files}
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from error
    except Exception as error:  # each decompressor has errors of its own, as has numpy's header
        raise UsageError(
            f"{path} is not an .npz file of arrays ({error}). {WHAT_IS_TAKEN}"
        ) from error
    if not arrays or not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise UsageError(f"{path} does not hold arrays alone. {WHAT_IS_TAKEN}")
    return arrays
