"""Assertions about ONNX models, for your own pytest suite."""

from __future__ import annotations

import os
from collections.abc import Mapping

import numpy.typing as npt

from onnx_mend.contracts import Contract, check_contract, load_contract
from onnx_mend.ir_utils.diagnostics import Severity
from onnx_mend.ir_utils.files import ModelSource, load_model
from onnx_mend.verification import Verdict, VerifyOptions
from onnx_mend.verification.differential import compare_models
from onnx_mend.verification.options import DEFAULT_TIME_LIMIT

__all__ = ["assert_equivalent", "assert_meets_contract"]


def assert_equivalent(
    first: ModelSource,
    second: ModelSource,
    *,
    inputs: Mapping[str, npt.ArrayLike] | None = None,
    input_ranges: Mapping[str, tuple[float, float]] | None = None,
    seed: int | None = None,
    time_limit: float = DEFAULT_TIME_LIMIT,
) -> Verdict:
    """Asserts that two models give the same outputs at many sizes, as `onnx-mend verify` does.

    It also fails if nothing could be compared. The message has the smallest failing sizes, the
    first value that diverges, and the seed that repeats the run.
    """
    __tracebackhide__ = True
    comparison = compare_models(
        first, second, VerifyOptions.of(inputs, input_ranges, seed, time_limit)
    )
    if not comparison.ok:
        raise AssertionError(f"the models were not shown to be equivalent\n{comparison}")
    return comparison


def assert_meets_contract(
    model: ModelSource,
    contract: Contract | str | os.PathLike[str],
    *,
    inputs: Mapping[str, npt.ArrayLike] | None = None,
    input_ranges: Mapping[str, tuple[float, float]] | None = None,
    time_limit: float = DEFAULT_TIME_LIMIT,
) -> None:
    """Asserts that a model meets a contract, and that running it confirmed so."""
    __tracebackhide__ = True
    agreed = contract if isinstance(contract, Contract) else load_contract(contract)
    options = VerifyOptions.of(inputs, input_ranges, None, time_limit)
    findings = check_contract(load_model(model), agreed, options)
    if faults := [str(found) for found in findings if found.severity is not Severity.NOTE]:
        raise AssertionError(
            "\n".join([f"the model was not shown to meet {agreed.source}", *faults])
        )
