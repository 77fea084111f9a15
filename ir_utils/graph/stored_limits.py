"""Keeps a model's limits, such as `seq <= 128`, in its metadata."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims.text import parse_dim
from onnx_mend.ir_utils.errors import ModelError, UsageError

METADATA_KEY = "onnx_mend.limits"
_VERSION = 1


def store_limits(model: ir.Model, limits: Iterable[Limit]) -> None:
    """Replaces the stored limits. With none, the model has no such entry."""
    entries = [
        {"left": repr(it.left), "relation": it.relation, "right": repr(it.right), "node": it.node}
        | ({"lifted_by": it.lifted_by} if it.lifted_by else {})
        for it in {str(limit): limit for limit in limits}.values()
    ]
    if entries:
        model.metadata_props[METADATA_KEY] = json.dumps({"version": _VERSION, "limits": entries})
    else:
        model.metadata_props.pop(METADATA_KEY, None)


def stored_limits(model: ir.Model) -> list[Limit]:
    """The limits that an earlier repair stored in the model."""
    text = model.metadata_props.get(METADATA_KEY)
    if text is None:
        return []
    try:
        document = json.loads(text)
        if document["version"] != _VERSION:
            raise ValueError(f"it has version {document['version']!r}, not {_VERSION}")
        return [_limit(entry) for entry in document["limits"]]
    except (ValueError, KeyError, TypeError, RecursionError, UsageError) as error:
        raise ModelError(
            f"the metadata entry {METADATA_KEY} cannot be read ({error}). "
            "Upgrade onnx-mend if a newer one wrote it, or remove the entry."
        ) from error


def _limit(entry: dict[str, Any]) -> Limit:
    if entry["relation"] not in ("<=", ">=", "=="):
        raise ValueError(f"{entry['relation']!r} is no relation")
    texts = (it if isinstance(it, str) else None for it in map(entry.get, ("node", "lifted_by")))
    left, right = parse_dim(entry["left"]), parse_dim(entry["right"])
    return Limit(left, entry["relation"], right, *texts)
