"""Check and normalise what a model says about itself: versions, opsets and functions."""

from __future__ import annotations

import graphlib
from collections.abc import Mapping

import onnx

from onnx_mend.ir_utils.errors import ModelError
from onnx_mend.ir_utils.files import limits
from onnx_mend.ir_utils.files.limits import malformed
from onnx_mend.ir_utils.files.normalise.faults import LoadFaults, Mended

# Domain, name and overload.
OperatorId = tuple[str, str, str]

_OLDEST_IR = 3


def standard_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def check_header(proto: onnx.ModelProto, faults: LoadFaults, is_binary_file: bool) -> None:
    if not proto.HasField("graph"):
        raise malformed("the model has no graph")
    if proto.ir_version < _OLDEST_IR:
        raise ModelError(
            f"the model has IR version {proto.ir_version}, and the oldest supported is "
            f"{_OLDEST_IR}. Export it again with a current exporter."
        )
    if proto.ir_version > onnx.IR_VERSION and not faults.is_lenient:
        raise ModelError(
            f"the model has IR version {proto.ir_version}, and the installed onnx knows up to "
            f"{onnx.IR_VERSION}. Upgrade onnx, or run `onnx-mend repair` on it first."
        )
    # The imports follow the graph in a file, and only these follow the imports.
    may_be_cut = is_binary_file and not proto.metadata_props and not proto.functions
    if not proto.opset_import and may_be_cut and not (faults.is_lenient and _is_whole(proto.graph)):
        raise ModelError(
            "the model imports no opset, so the file is probably truncated. "
            "Download or export it again."
        )
    if proto.training_info:
        raise ModelError(
            "the model has training_info, which rewriting the graph would invalidate. "
            "Export it for inference, or clear that field."
        )


def _is_whole(graph: onnx.GraphProto) -> bool:
    """Whether no node can be the call of a function that was cut off with the imports."""
    held = (it.g for node in graph.node for it in node.attribute if it.HasField("g"))
    return all(map(_is_whole, held)) and all(
        node.domain == "com.microsoft" or onnx.defs.has(node.op_type, standard_domain(node.domain))
        for node in graph.node
    )


def normalise_opsets(
    owner: onnx.ModelProto | onnx.FunctionProto,
    domains: set[str],
    implied: Mapping[str, int],
    faults: LoadFaults,
) -> dict[str, int]:
    """Leave one import for each domain in use, taking a missing one from ``implied``."""
    declared: dict[str, list[int]] = {}
    for opset in owner.opset_import:
        declared.setdefault(standard_domain(opset.domain), []).append(opset.version)
    for domain in sorted(domains - declared.keys()):
        declared[domain] = []
    versions = {
        domain: _one_version(owner, domain, listed, implied.get(domain), faults)
        for domain, listed in declared.items()
    }
    if versions.get("", 0) > (newest := onnx.defs.onnx_opset_version()):
        raise ModelError(
            f"the model has opset {versions['']}, and the installed onnx knows up to {newest}. "
            "Upgrade onnx, or export for an older version."
        )
    del owner.opset_import[:]
    owner.opset_import.extend(onnx.helper.make_opsetid(*item) for item in versions.items())
    return versions


def _one_version(
    owner: onnx.ModelProto | onnx.FunctionProto,
    domain: str,
    listed: list[int],
    implied: int | None,
    faults: LoadFaults,
) -> int:
    """Where the imports leave the version open, it stands until `mend-opset` has chosen one."""
    name = f"opset {domain or 'ai.onnx'!r}"
    if isinstance(owner, onnx.FunctionProto):
        name += f" of function {owner.name!r}"
    versions = sorted(set(listed))
    for version in versions:
        if not (domain == "") <= version < 2**31:
            raise malformed(f"{name} has the impossible version {version}")
    if len(versions) == 1:
        if len(listed) > 1:
            faults.mended.append(Mended("opset-import", None, f"{name} is imported twice -> once"))
        return versions[0]
    if not versions and implied is not None:
        message = f"{name} is used and not imported -> imported at version {implied}"
        faults.mended.append(Mended("opset-import", None, message))
        return implied
    if isinstance(owner, onnx.FunctionProto) and implied is not None and implied in versions:
        message = f"{name} is imported as several versions -> as the model's, {implied}"
        faults.leave_to_passes(f"{name} is imported as several versions")
        faults.mended.append(Mended("opset-import", None, message))
        return implied
    if versions:
        cause = f"{name} is imported as both version {listed[0]} and version {listed[-1]}"
    else:
        cause = f"nodes use the {name}, which is not imported"
    if isinstance(owner, onnx.FunctionProto) and (versions or not domain):
        raise malformed(cause)
    faults.leave_to_passes(cause)
    faults.imports[domain] = tuple(versions)
    return max(versions, default=1 if domain else onnx.defs.onnx_opset_version())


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
