"""Writes one architecture's exports as cases: a model, and what a repair of it must achieve."""

import itertools
import json
import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import onnx
import onnxruntime as ort
from architecture import Architecture, Binding, Feeds, Signature
from faults import count_resizes, relabel, simplify, zero_resize_sizes
from numpy.typing import NDArray

FORMAT_VERSION = 1
SUMMARIES = {
    "healthy": "A correct dynamic export.",
    "static": "Exported at one size.",
    "traced": "Exported with dynamic axes, and the tracer baked in sizes all the same.",
    "simplified": "A dynamic export that a simplifier folded at one size.",
    "relabelled": "A static export whose input dims were renamed; the stale annotations remain.",
    "zeroed": "Resize reads literal zeros for its spatial sizes.",
    "lost": "The weights or a folded table fit one grid; height and width are asked for.",
}

log = logging.getLogger("zoo")


class Source(Protocol):
    """A model in its own framework."""

    exporters: Sequence[str]

    def run(self, feeds: Feeds) -> list[NDArray[Any]]: ...

    def export(self, exporter: str, signature: Signature, dynamic: bool) -> onnx.ModelProto: ...


def require_equal(
    model: onnx.ModelProto,
    source: Source,
    signature: Signature,
    bindings: Sequence[Binding],
    slack: float = 1,
) -> None:
    """Raises unless the export gives the source's results at these sizes."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(model.SerializeToString(), options)
    # A quantised model is calibrated on the first inputs, and may be right on those alone.
    for binding, seed in itertools.product(bindings, range(1 if slack == 1 else 3)):
        feeds = signature.feeds(binding, seed)
        for got, wanted in zip(session.run(None, feeds), source.run(feeds), strict=True):
            tolerance = slack * 1e-4 * np.abs(wanted).max()
            if got.shape != wanted.shape or not np.allclose(got, wanted, 1e-3, tolerance):
                raise ValueError(f"other results at {binding}")


class CaseWriter:
    """Writes only what it has compared with the source: a case that fails is logged and dropped."""

    def __init__(self, architecture: Architecture[Any], source: Source, out: Path) -> None:
        self.architecture, self.source = architecture, source
        self.folder = out / architecture.name
        asked = architecture.signature
        self.signature = asked.batch_only() if architecture.fixed_grid else asked
        self.every_size = [*self.signature.bindings, *self.signature.beyond]
        self.export = cache(lambda name, dynamic: source.export(name, self.signature, dynamic))

    def write(self, kinds: Collection[str] | None) -> list[str]:
        """Writes the given kinds, or all that apply, and returns those that were written."""
        exporter, self.reference = self._find_reference()
        if kinds and "healthy" in kinds:
            kinds = {*kinds, f"healthy-{exporter}"}
        self.folder.mkdir(parents=True, exist_ok=True)
        onnx.save(self.reference, self.folder / "reference.onnx")
        written = []
        for kind, recipe in self._recipes().items():
            if kinds is None or kind in kinds:
                try:
                    written.append(recipe(kind))
                except Exception as error:  # exporters raise many types
                    log.warning("%s/%s dropped: %.300s", self.architecture.name, kind, error)
        return written

    def _recipes(self) -> dict[str, Callable[[str], str]]:
        recipes: dict[str, Callable[[str], str]] = {}
        for exporter in self.source.exporters:
            recipes[f"healthy-{exporter}"] = self._healthy
            recipes[f"static-{exporter}"] = self._static
        recipes |= {"simplified": self._simplified, "relabelled": self._relabelled}
        if self.architecture.zeroable:
            recipes["zeroed"] = self._zeroed
        if self.architecture.fixed_grid or self.architecture.resizes_table:
            recipes["lost-grid"] = self._lost_grid
        return recipes

    def _find_reference(self) -> tuple[str, onnx.ModelProto]:
        failures = []
        for exporter in self.source.exporters:
            try:
                return exporter, self._checked(self.export(exporter, True), self.every_size)
            except Exception as error:
                failures.append(f"{exporter}: {error!s:.300}")
        raise ValueError(f"no dynamic export matches the source ({'; '.join(failures)})")

    def _checked(self, model: onnx.ModelProto, bindings: Sequence[Binding]) -> onnx.ModelProto:
        require_equal(model, self.source, self.signature, bindings)
        return model

    def _healthy(self, kind: str) -> str:
        model = self.export(kind.removeprefix("healthy-"), True)
        try:
            self._checked(model, self.every_size)
        except Exception:
            if kind != "healthy-script":
                raise
            self._checked(model, [self.signature.sample])
            return self._save("traced", model, self.signature, sample=self.signature.sample)
        signature = Signature(self.signature.inputs, self.every_size)
        return self._save(kind, model, signature, expect="keep")

    def _static(self, kind: str) -> str:
        return self._save_frozen(kind, self.export(kind.removeprefix("static-"), False))

    def _simplified(self, kind: str) -> str:
        return self._save_frozen(kind, simplify(self.reference, self.signature))

    def _relabelled(self, kind: str) -> str:
        model = self.export(self.source.exporters[-1], False)
        signature = self._servable(model)
        return self._save(kind, relabel(model, signature), signature)

    def _zeroed(self, kind: str) -> str:
        return self._save(kind, zero_resize_sizes(self.reference), self.signature)

    def _lost_grid(self, kind: str) -> str:
        model, asked = simplify(self.reference, self.signature), self.architecture.signature
        if not self.architecture.fixed_grid and not self._lost_table(model):
            raise ValueError("the table was not folded")
        return self._save(kind, model, asked, expect="report", dynamic=_axes(asked))

    def _lost_table(self, frozen: onnx.ModelProto) -> bool:
        folded = count_resizes(frozen) < count_resizes(self.reference)
        return self.architecture.resizes_table and folded

    def _servable(self, frozen: onnx.ModelProto) -> Signature:
        """The sizes that can fairly be asked of a frozen model, once it is right at the sample."""
        self._checked(frozen, [self.signature.sample])
        return self.signature.batch_only() if self._lost_table(frozen) else self.signature

    def _save_frozen(self, kind: str, model: onnx.ModelProto) -> str:
        signature = self._servable(model)
        return self._save(kind, model, signature, dynamic=_axes(signature))

    def _save(self, kind: str, model: onnx.ModelProto, signature: Signature, **keys: object) -> str:
        case = {
            "version": FORMAT_VERSION,
            "summary": SUMMARIES[kind.partition("-")[0]],
            "kind": kind,
            "expect": "repair",
            "reference": "../reference.onnx",
            "dynamic": {},
            "inputs": {
                name: {key: value for key, value in asdict(spec).items() if value}
                for name, spec in signature.inputs.items()
            },
            "bindings": signature.bindings,
            "beyond": signature.beyond,
        }
        folder = self.folder / kind
        folder.mkdir(exist_ok=True)
        onnx.save(model, folder / "model.onnx")
        (folder / "case.json").write_text(json.dumps(case | keys, indent=1) + "\n")
        return kind


def _axes(signature: Signature) -> dict[str, dict[int, str]]:
    return {name: spec.axes for name, spec in signature.inputs.items()}
