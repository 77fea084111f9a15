"""Casts that a float16 converter put into the main graph, for values that a body computes.

The converter renames a value wherever the name occurs, and has only one place for the Cast that
gives the old name back. An If's branches then return a value that is computed from the If.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import onnx

from onnx_mend.ir_utils.files.normalise.faults import LoadFaults, Mended
from onnx_mend.ir_utils.files.proto_walks import given_names, subgraphs_of
from onnx_mend.ir_utils.graph.nodes import CONTROL_FLOW

_Casts = Mapping[str, onnx.NodeProto]
"""By the name of the result."""


def return_stray_casts(graph: onnx.GraphProto, faults: LoadFaults) -> None:
    """Copies each into the bodies that need it. It stays only if the main graph has its input."""
    holders = [node for node in graph.node if node.op_type in CONTROL_FLOW]
    if not holders:
        return
    casts = [node for node in graph.node if _is_cast(node)]
    homeless = _homeless(graph, casts)
    placed: set[tuple[str, str]] = set()
    for holder in holders:
        sources = {*holder.output, *homeless}
        strays = {it.output[0]: it for it in casts if it.input[0] in sources}
        # Of two Casts to one name, a body needs the one that the main graph cannot have.
        strays |= {it.output[0]: it for it in casts if it.input[0] in homeless}
        copied = {key for body in subgraphs_of(holder) for key in _supply(body, strays)}
        if copied:
            cause = f"the Cast to {min(copied)[1]!r} stands outside the body that needs it"
            faults.leave_to_passes(cause)
            more = f", and {len(copied) - 1} more" if len(copied) > 1 else ""
            faults.mended.append(
                Mended("stray-cast", holder.name or None, f"{cause}{more} -> inside")
            )
        placed |= copied
    for index in reversed(range(len(graph.node)) if placed else ()):
        node = graph.node[index]
        if _is_cast(node) and node.input[0] in homeless and (*node.input, *node.output) in placed:
            del graph.node[index]


def _is_cast(node: onnx.NodeProto) -> bool:
    return node.op_type == "Cast" and not node.domain and len(node.input) == len(node.output) == 1


def _homeless(graph: onnx.GraphProto, casts: Sequence[onnx.NodeProto]) -> set[str]:
    """The inputs of Casts that the main graph cannot compute."""
    others = (name for node in graph.node if not _is_cast(node) for name in node.output)
    known, by_input = {*given_names(graph), *others}, dict[str, list[str]]()
    for cast in casts:
        by_input.setdefault(cast.input[0], []).append(cast.output[0])
    pending = list(known)
    while pending:
        pending += by_input.pop(pending.pop(), ())
    return set(by_input)


def _supply(body: onnx.GraphProto, strays: _Casts) -> set[tuple[str, str]]:
    """Inserts the Casts of the body's own values that it reads, and returns their names."""
    copied = {
        it for node in body.node for inner in subgraphs_of(node) for it in _supply(inner, strays)
    }
    places = dict.fromkeys(given_names(body), 0)
    places |= {name: at + 1 for at, node in enumerate(body.node) for name in node.output}
    additions: list[tuple[int, onnx.NodeProto]] = []
    for name in sorted(_names_read(body) & strays.keys()):
        chain: list[onnx.NodeProto] = []
        while name not in places and name in strays and len(chain) < len(strays):
            chain.append(strays[name])
            name = strays[name].input[0]
        for cast in reversed(chain) if name in places else ():
            places[cast.output[0]] = places[name]
            additions.append((places[name], cast))
    for earlier, (place, cast) in enumerate(sorted(additions, key=lambda it: it[0])):
        body.node.insert(place + earlier, cast)
        copied.add((cast.input[0], cast.output[0]))
    return copied


def _names_read(body: onnx.GraphProto) -> set[str]:
    names = {value.name for value in body.output}
    for node in body.node:
        names.update(node.input, *map(_names_read, subgraphs_of(node)))
    return names
