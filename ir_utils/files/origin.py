"""Which files a model was loaded from."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import onnx_ir as ir

_KEY = "onnx_mend.origin"


class Origin(NamedTuple):
    """Paths are absolute. A data file that is a link is listed under both of its names."""

    model_file: Path | None = None
    data_files: frozenset[Path] = frozenset()

    def with_data(self, files: frozenset[Path]) -> Origin:
        return Origin(self.model_file, self.data_files | files)

    def attach_to(self, model: ir.Model) -> None:
        model.graph.meta[_KEY] = self  # A clone keeps the graph's meta, but not the model's.


def origin_of(model: ir.Model) -> Origin:
    origin: Origin = model.graph.meta.get(_KEY, Origin())
    return origin


def source_files(model: ir.Model) -> set[Path]:
    """The model file and the external data files that load_model read for this model."""
    origin = origin_of(model)
    return {*origin.data_files, *filter(None, [origin.model_file])}
