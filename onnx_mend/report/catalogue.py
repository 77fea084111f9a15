"""The list of passes and named pipelines that `opt --list` prints."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Iterator
from typing import Any

from onnx_mend.passes.base import Pass
from onnx_mend.passes.options import format_value, options_of
from onnx_mend.passes.registry import PIPELINE_NAMES, all_passes, pipeline_text
from onnx_mend.report.text import Line, Toned


def catalogue_data() -> dict[str, Any]:
    """Each pass with its summary and options, and each named pipeline with its text."""
    return {
        "passes": [_describe(kind) for kind in all_passes()],
        "pipelines": {name: pipeline_text(name) for name in PIPELINE_NAMES},
    }


def catalogue_lines(catalogue: dict[str, Any]) -> Iterator[Line]:
    """The same for a terminal. Options are shown at their defaults."""
    yield [Toned("Passes", "heading")]
    for entry in catalogue["passes"]:
        options = ",".join(f"{o['name']}={o['default'] or '...'}" for o in entry["options"])
        yield ["  ", Toned(entry["name"], "good"), f"{{{options}}}" if options else ""]
        yield ["      ", entry["summary"]]
    yield [Toned("Pipelines", "heading")]
    for name, text in catalogue["pipelines"].items():
        yield ["  ", Toned(name, "good")]
        yield ["      ", text]


def _describe(kind: type[Pass]) -> dict[str, object]:
    options = [
        {
            "name": name,
            "type": getattr(field.type, "__name__", str(field.type)),
            "default": None
            if field.default is dataclasses.MISSING
            else format_value(field.default),
        }
        for name, field in options_of(kind).items()
    ]
    summary = (inspect.getdoc(kind) or "").partition("\n")[0]
    return {"name": kind.name, "summary": summary, "options": options}
