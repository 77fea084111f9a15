"""Writes a family's static export as cases whose truth is what PyTorch gave."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnx
from architecture import Binding, Signature
from cases import FORMAT_VERSION, log, require_equal
from faults import simplify
from torch_source import TorchSource, with_random_weights

from vision.family import Family


def write_cases(family: Family, out: Path) -> list[str]:
    """Writes `batch`, and `full` if the source takes other sizes. Returns the kinds."""
    architecture = family.architecture()
    source, signature = with_random_weights(architecture, rows=4), architecture.signature
    exporter, model = _export(family, source, signature)
    folder = out / family.name
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    summary = f"{family.name} from {family.library}, exported at one size by {exporter}."
    batches = Signature(signature.batch_only().inputs, [{"batch": rows} for rows in (1, 2, 3)])
    kinds = {"batch": batches} | ({"full": signature} if family.step else {})
    return [kind for kind, asked in kinds.items() if _record(source, asked, folder / kind, summary)]


def _export(
    family: Family, source: TorchSource, signature: Signature
) -> tuple[str, onnx.ModelProto]:
    """By the family's own exporter, or else by the first other one that is right at the sample."""
    failures = []
    for exporter in dict.fromkeys((family.exporter, "script", "dynamo")):
        try:
            model = source.export("dynamo" if exporter == "dynamo" else "script", signature, False)
            model = simplify(model, signature) if exporter == "onnxsim" else model
            require_equal(model, source, signature, [signature.sample])
        except Exception as error:  # exporters raise many types
            failures.append(f"{exporter}: {error!s:.200}")
        else:
            return exporter, model
    raise ValueError("; ".join(failures))


def _record(source: TorchSource, signature: Signature, folder: Path, summary: str) -> bool:
    """Leaves out the sizes that the source itself rejects."""
    truth = {}
    sizes: dict[str, list[Binding]] = {"bindings": [], "beyond": []}
    for key, bindings in (("bindings", signature.bindings), ("beyond", signature.beyond)):
        for binding in bindings:
            try:
                outputs = source.run(signature.feeds(binding))
            except Exception as error:
                log.info("%s rejects %s: %.100s", folder.parent.name, binding, error)
                continue
            index = sum(map(len, sizes.values()))
            names = ["output", *(f"output_{i}" for i in range(1, len(outputs)))]
            truth |= {f"{index}:{name}": array for name, array in zip(names, outputs)}
            sizes[key].append(binding)
    if len(sizes["bindings"]) < 2:
        return False
    case = {
        "version": FORMAT_VERSION,
        "summary": summary,
        "kind": folder.name,
        "expect": "repair",
        "model": "../model.onnx",
        "truth": "truth.npz",
        "dynamic": {name: spec.axes for name, spec in signature.inputs.items()},
        "inputs": {
            name: {key: value for key, value in asdict(spec).items() if value}
            for name, spec in signature.inputs.items()
        },
    }
    folder.mkdir(exist_ok=True)
    np.savez(folder / "truth.npz", allow_pickle=False, **truth)
    (folder / "case.json").write_text(json.dumps(case | sizes, indent=1) + "\n")
    return True
