"""Check and normalise what a model says about itself: versions, opsets and functions."""

from __future__ import annotations

import graphlib
from collections.abc import Mapping

import onnx

from onnx_mend.ir_utils.errors import ModelError
from onnx_mend.ir_utils.files import limits
from onnx_mend.ir_utils.files.limits import malformed

# Domain, name and overload.
OperatorId = tuple[str, str, str]

_OLDEST_IR = 3


def standard_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def check_header(proto: onnx.ModelProto) -> None:
    if not proto.HasField("graph"):
        raise malformed("the model has no graph")
    if proto.ir_version < _OLDEST_IR:
        raise ModelError(
            f"the model has IR version {proto.ir_version}, and the oldest supported is "
            f"{_OLDEST_IR}. Export it again with a current exporter."
        )
    if proto.ir_version > onnx.IR_VERSION:
        raise _too_new("IR version", proto.ir_version, onnx.IR_VERSION)
    if not proto.opset_import:
        raise ModelError(
            "the model imports no opset, so the file is probably truncated. "
            "Download or export it again."
        )
    if proto.training_info:
        raise ModelError(
            "the model has training_info, which rewriting the graph would invalidate. "
            "Export it for inference, or clear that field."
        )


def _too_new(what: str, version: int, newest: int) -> ModelError:
    return ModelError(
        f"the model has {what} {version}, and the installed onnx knows up to {newest}. "
        "Upgrade onnx, or export for an older version."
    )


def normalise_opsets(
    owner: onnx.ModelProto | onnx.FunctionProto, domains: set[str], implied: Mapping[str, int]
) -> dict[str, int]:
    """Leave one import for each domain in use, taking a missing one from ``implied``."""
    versions: dict[str, int] = {}
    for opset in owner.opset_import:
        domain = standard_domain(opset.domain)
        if versions.setdefault(domain, opset.version) != opset.version:
            raise malformed(
                f"opset {domain or 'ai.onnx'!r} is imported as both version "
                f"{versions[domain]} and version {opset.version}"
            )
    for domain in sorted(domains - versions.keys()):
        if domain not in implied:
            raise malformed(f"nodes use the opset {domain or 'ai.onnx'!r}, which is not imported")
        versions[domain] = implied[domain]
    for domain, version in versions.items():
        if not (domain == "") <= version < 2**31:
            raise malformed(f"opset {domain or 'ai.onnx'!r} has the impossible version {version}")
    if versions.get("", 0) > (newest := onnx.defs.onnx_opset_version()):
        raise _too_new("opset", versions[""], newest)
    del owner.opset_import[:]
    owner.opset_import.extend(onnx.helper.make_opsetid(*item) for item in versions.items())
    return versions


def check_calls(operators: Mapping[OperatorId, set[OperatorId]]) -> None:
    """Refuse recursion, given the operators that each function's body uses."""
    calls = {function: sorted(used & operators.keys()) for function, used in operators.items()}
    depths: dict[OperatorId, int] = {}
    try:
        for function in graphlib.TopologicalSorter(calls).static_order():
            depths[function] = 1 + max((depths[callee] for callee in calls[function]), default=0)
    except graphlib.CycleError as error:
        names = [name for _, name, _ in reversed(error.args[1])]
        raise malformed(f"function {names[0]!r} is recursive: {chain(names)}") from None
    if max(depths.values(), default=0) > limits.MAX_CALL_DEPTH:
        raise ModelError(
            f"function calls are nested more than {limits.MAX_CALL_DEPTH} levels deep. "
            "Export the model with its functions inlined."
        )


def chain(names: list[str]) -> str:
    shown = [repr(name) for name in names]
    return " -> ".join(shown if len(shown) <= 8 else [*shown[:6], "...", shown[-1]])
