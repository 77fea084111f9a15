"""What one call of `repair`, `check` or `run_passes` is asked to do."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.files import ModelSource
from onnx_mend.ir_utils.shapes.registry import ShapeRules
from onnx_mend.keywords import Examples, FilePath, check_choice
from onnx_mend.monitor import Monitor
from onnx_mend.passes.adapters import PipelineLike, as_pipeline
from onnx_mend.passes.inputs.cutting import Boundary
from onnx_mend.passes.pipeline import Pipeline
from onnx_mend.passes.pipeline_text import parse_pipeline, passes_named
from onnx_mend.passes.registry import TARGETS
from onnx_mend.passes.request import SizeRequest
from onnx_mend.verification import VerifyOptions

if TYPE_CHECKING:
    from onnx_mend.contracts import Contract

_RESTORING = ("hold-batch", "restore-sizes", "add-batch")


@dataclass(frozen=True, kw_only=True)
class Task:
    """The arguments of a call, read once. Every candidate starts from the same task."""

    source: ModelSource
    stages: Stages
    request: SizeRequest
    rules: ShapeRules | None
    monitor: Monitor
    options: VerifyOptions = field(default_factory=VerifyOptions)
    cut: Boundary = field(default_factory=Boundary)
    renames: Mapping[str, str] = field(default_factory=dict)
    examples: Examples | None = None
    contract: Contract | None = None
    opset: int | None = None
    verify: bool = False
    force: bool = False
    report: FilePath | None = None

    @property
    def has_examples(self) -> bool:
        """Whether examples are given. An iterator counts, since it can be read only once."""
        is_empty = isinstance(self.examples, list | tuple) and not self.examples
        return self.examples is not None and not is_empty

    def as_draft(self, model: ModelSource, request: SizeRequest, restores: bool = True) -> Task:
        """Repair and cleanup alone, on another model, whose sizes stay unless it `restores`."""
        stage = self.stages.repair.without(() if restores else _RESTORING)
        cleanup = parse_pipeline("cleanup")
        cleanup = cleanup.without(set(cleanup.names()).difference(self.stages.finish.names()))
        return Task(
            source=model,
            stages=Stages(stage, cleanup),
            request=request,
            rules=self.rules,
            monitor=self.monitor,
            options=self.options,
        )

    def as_finish(self, model: ModelSource) -> Task:
        """All that comes after the sizes, on a model that has the right ones."""
        asked = self.request
        request = SizeRequest(output_shapes=asked.output_shapes, is_strict=asked.is_strict)
        stages = self.stages._replace(repair=self.stages.repair.without(_RESTORING))
        examples = [dataclasses.replace(it, export=None) for it in asked.examples]
        return dataclasses.replace(
            self, source=model, stages=stages, request=request, examples=examples, cut=Boundary()
        )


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
        """Repair; then overflows, extra passes, opset, cleanup, target, annotation, IR version."""
        check_choice("target", target, TARGETS)
        if opset is not None and not str(opset).isdigit():
            raise UsageError(f"the opset must be a positive integer, not {opset!r}")
        if ir_version is not None and not (str(ir_version).isdigit() and int(ir_version)):
            raise UsageError(f"the IR version must be a positive integer, not {ir_version!r}")
        is_versioned = opset is not None or ir_version is not None
        stamp = f"set-ir-version{{version={ir_version or 0}}}" if is_versioned else ""
        conversion = "" if opset is None else f"convert-opset{{version={opset}}}"
        repair = parse_pipeline("repair")
        annotation = "annotate{for-compiler=true}" if target else "annotate"
        finish = as_pipeline(
            ["mend-overflows", extra, conversion, "cleanup", target or "", annotation, stamp]
        )
        names = passes_named(skipped, repair + finish)
        return cls(repair.without(names), finish.without(names))
