"""The keywords that the library's functions share, and how they are read."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

import numpy.typing as npt

from onnx_mend.assumptions import read_assumptions
from onnx_mend.ir_utils.errors import UsageError, suggest
from onnx_mend.passes.inputs.cutting import Boundary
from onnx_mend.passes.registry import TARGETS, TargetName
from onnx_mend.passes.request import SizeRequest

if TYPE_CHECKING:
    from onnx_mend.contracts import Contract
    from onnx_mend.verification.examples import ExampleSource

BACKENDS = ("onnxruntime", *TARGETS)

BackendName: TypeAlias = 'Literal["onnxruntime"] | TargetName'
FilePath: TypeAlias = "str | os.PathLike[str]"
ContractSource: TypeAlias = "Contract | Mapping[str, Any] | FilePath"
Inputs: TypeAlias = "Mapping[str, npt.NDArray[Any]] | FilePath"
Examples: TypeAlias = "ExampleSource | Iterable[ExampleSource]"
Shapes: TypeAlias = Mapping[str, Sequence[int | str | None]]
Names: TypeAlias = str | Iterable[str]
InputRanges: TypeAlias = Mapping[str, tuple[float, float]]


class SizeKeywords(TypedDict, total=False):
    """The keywords for sizes. `SizeRequest` says what each means."""

    input_shapes: Shapes | None
    output_shapes: Shapes | None
    input_values: Mapping[str, npt.ArrayLike] | None
    dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] | None
    dynamic_batch: bool
    decoder: bool
    sample: Mapping[str, int] | None
    overrides: Mapping[str, Mapping[int, int | str]] | None
    assume: str | Collection[str]
    explain: str | Collection[str]


def size_request(keywords: SizeKeywords, strict: bool = False) -> SizeRequest:
    """The request that these keywords make. One that is None has its default."""
    for name in keywords:
        if name not in SizeKeywords.__annotations__:
            raise TypeError(f"got an unexpected keyword argument {name!r}")
    given: dict[str, Any] = {name: value for name, value in keywords.items() if value is not None}
    assume, explain = given.pop("assume", ()), given.pop("explain", ())
    return SizeRequest(
        **{name: value for name, value in given.items() if value},
        assumptions=read_assumptions(assume),
        explain=(explain,) if isinstance(explain, str) else tuple(explain),
        is_strict=bool(strict),
    )


def read_cut(cut_inputs: Names | None, outputs: Names | None, source: object = None) -> Boundary:
    """The cut that these keywords ask for. Each is one name or several."""
    sides = [(it,) if isinstance(it, str) else tuple(it or ()) for it in (cut_inputs, outputs)]
    for name in (it for side in sides for it in side if not isinstance(it, str)):
        raise UsageError(f"a value to cut at is given by its name, not as {name!r}")
    if any(sides) and source is not None:
        raise UsageError("a source gives the whole model's outputs; repair with it first, then cut")
    return Boundary(*sides)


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
