"""Turns the arguments of `repair` and `check` into pipelines and options."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy.typing as npt
import onnx_ir as ir

from onnx_mend.assumptions import read_assumptions
from onnx_mend.ir_utils.errors import UsageError, suggest
from onnx_mend.passes.adapters import PipelineLike, as_pipeline
from onnx_mend.passes.inputs.values import without_bound
from onnx_mend.passes.pipeline import Pipeline
from onnx_mend.passes.pipeline_text import parse_pipeline, passes_named
from onnx_mend.passes.registry import TARGETS
from onnx_mend.passes.request import SizeRequest
from onnx_mend.verification import VerifyOptions

if TYPE_CHECKING:
    from onnx_mend.contracts import Contract
    from onnx_mend.verification.examples import ExampleSource

BACKENDS = ("onnxruntime", "iree")

FilePath: TypeAlias = "str | os.PathLike[str]"
ContractSource: TypeAlias = "Contract | Mapping[str, Any] | FilePath"
Inputs: TypeAlias = "Mapping[str, npt.NDArray[Any]] | FilePath"
Examples: TypeAlias = "ExampleSource | Iterable[ExampleSource]"
InputShapes: TypeAlias = Mapping[str, Sequence[int | str | None]]
InputValues: TypeAlias = Mapping[str, npt.ArrayLike]
InputRanges: TypeAlias = Mapping[str, tuple[float, float]]
Progress: TypeAlias = Callable[[str], None]


class Stages(NamedTuple):
    """The pipeline of `repair`, cut where a refusal stops it."""

    repair: Pipeline
    finish: Pipeline

    @classmethod
    def plan(
        cls,
        target: str | None,
        opset: int | None,
        extra: PipelineLike,
        skipped: Collection[str],
        ir_version: int | None = None,
    ) -> Stages:
        """Repair; then the caller's passes, opset, cleanup, target, annotation and IR version."""
        check_choice("target", target, TARGETS)
        if opset is not None and not str(opset).isdigit():
            raise UsageError(f"the opset must be a positive integer, not {opset!r}")
        if ir_version is not None and not (str(ir_version).isdigit() and int(ir_version)):
            raise UsageError(f"the IR version must be a positive integer, not {ir_version!r}")
        is_versioned = opset is not None or ir_version is not None
        stamp = f"set-ir-version{{version={ir_version or 0}}}" if is_versioned else ""
        conversion = "" if opset is None else f"convert-opset{{version={opset}}}"
        repair = parse_pipeline("repair")
        finish = as_pipeline([extra, conversion, "cleanup", target or "", "annotate", stamp])
        names = passes_named(skipped, repair + finish)
        return cls(repair.without(names), finish.without(names))


def size_request(
    input_shapes: InputShapes | None,
    input_values: InputValues | None,
    dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] | None,
    sample: Mapping[str, int] | None,
    overrides: Mapping[str, Mapping[int, int | str]] | None,
    assume: str | Collection[str] = (),
    explain: str | Collection[str] = (),
    dynamic_batch: bool = False,
    output_shapes: InputShapes | None = None,
    strict: bool = False,
) -> SizeRequest:
    """The request that these arguments make."""
    return SizeRequest(
        input_shapes=input_shapes or {},
        output_shapes=output_shapes or {},
        input_values=input_values or {},
        dynamic_axes=dynamic_axes or {},
        dynamic_batch=bool(dynamic_batch),
        sample=sample or {},
        overrides=overrides or {},
        assumptions=read_assumptions(assume),
        is_strict=bool(strict),
        explain=(explain,) if isinstance(explain, str) else tuple(explain),
    )


def for_bound_model(options: VerifyOptions, request: SizeRequest) -> VerifyOptions:
    """The options without the test inputs that --input-value has made constants."""
    return dataclasses.replace(options, inputs=without_bound(options.inputs, request.input_values))


def with_examples(
    request: SizeRequest, examples: Examples | None, model: ir.Model, options: VerifyOptions
) -> SizeRequest:
    """The request with the examples, read and checked against the model."""
    if examples is None or (isinstance(examples, list | tuple) and not examples):
        return request
    from onnx_mend.verification.examples import load_examples

    return dataclasses.replace(request, examples=load_examples(examples, model, request, options))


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
