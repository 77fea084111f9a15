"""Turns the arguments of `repair` and `check` into pipelines and options."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import numpy.typing as npt

from onnx_mend.assumptions import read_assumptions
from onnx_mend.ir_utils.dim_text import suggest
from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.passes.adapters import PipelineLike, as_pipeline
from onnx_mend.passes.pipeline import Pipeline
from onnx_mend.passes.pipeline_text import parse_pipeline, passes_named
from onnx_mend.passes.registry import TARGETS
from onnx_mend.passes.request import SizeRequest

if TYPE_CHECKING:
    from onnx_mend.contracts import Contract
    from onnx_mend.verification import VerifyOptions

BACKENDS = ("onnxruntime", "iree")

FilePath: TypeAlias = "str | os.PathLike[str]"
ContractSource: TypeAlias = "Contract | Mapping[str, Any] | FilePath"
Inputs: TypeAlias = "Mapping[str, npt.NDArray[Any]] | FilePath"
InputRanges: TypeAlias = Mapping[str, tuple[float, float]]
Progress: TypeAlias = Callable[[str], None]


@dataclass(frozen=True)
class Stages:
    """The pipeline of `repair`, cut where a refusal stops it."""

    repair: Pipeline
    finish: Pipeline

    @classmethod
    def plan(
        cls, target: str | None, opset: int | None, extra: PipelineLike, skipped: Collection[str]
    ) -> Stages:
        """Repair; then the caller's passes, the opset, cleanup, the target and annotation."""
        check_choice("target", target, TARGETS)
        if opset is not None and not str(opset).isdigit():
            raise UsageError(f"the opset must be a positive integer, not {opset!r}")
        conversion = "" if opset is None else f"convert-opset{{version={opset}}}"
        repair = parse_pipeline("repair")
        finish = as_pipeline([extra, conversion, "cleanup", target or "", "annotate"])
        names = passes_named(skipped, repair + finish)
        return cls(repair.without(names), finish.without(names))


@dataclass(frozen=True)
class Testing:
    """How to feed a model. Turned into VerifyOptions only if something is run."""

    inputs: Inputs | None = None
    input_ranges: InputRanges | None = None
    seed: int | None = None
    time_limit: float | None = None
    progress: Progress | None = field(default=None, repr=False)

    def options(self) -> VerifyOptions:
        """The options, with the verifier's own default for whatever was not given."""
        from onnx_mend.verification import VerifyOptions, load_inputs

        given: dict[str, Any] = {k: v for k, v in vars(self).items() if v is not None}
        if isinstance(self.inputs, str | os.PathLike):
            given["inputs"] = load_inputs(self.inputs)
        elif self.inputs is not None:
            given["inputs"] = {name: np.asarray(array) for name, array in self.inputs.items()}
        return VerifyOptions(**given)


def size_request(
    input_shapes: Mapping[str, Sequence[int | str]] | None,
    dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] | None,
    sample: Mapping[str, int] | None,
    overrides: Mapping[str, Mapping[int, int | str]] | None,
    assume: str | Collection[str] = (),
    explain: str | Collection[str] = (),
) -> SizeRequest:
    """The request that these arguments make."""
    return SizeRequest(
        input_shapes=input_shapes or {},
        dynamic_axes=dynamic_axes or {},
        sample=sample or {},
        overrides=overrides or {},
        assumptions=read_assumptions(assume),
        explain=(explain,) if isinstance(explain, str) else tuple(explain),
    )


def read_contract(source: ContractSource) -> Contract:
    """The contract itself, or the one in this file or JSON data."""
    from onnx_mend.contracts.formats import Contract, load_contract, parse_contract

    if isinstance(source, str | os.PathLike):
        return load_contract(source)
    return source if isinstance(source, Contract) else parse_contract(json.dumps(source))


def check_choice(what: str, given: str | None, choices: Collection[str]) -> None:
    """Refuses a name that is given and is none of the choices."""
    if given is not None and given not in choices:
        raise UsageError(f"there is no {what} {given!r}. {suggest(str(given), choices)}")
