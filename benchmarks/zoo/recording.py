"""Writes a static export as cases whose truth is what its source gave."""

import json
import zlib
from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnx
from architecture import Binding, Signature
from cases import FORMAT_VERSION, Source, log


def is_held_out(name: str) -> bool:
    """A checksum picks the third, so that no one chooses which models are held out."""
    return zlib.crc32(name.encode()) % 3 == 0


def request_of(signature: Signature) -> dict[str, object]:
    """The keys of a case that say what its inputs are, and which of their axes are asked for."""
    return {
        "dynamic": {name: spec.axes for name, spec in signature.inputs.items()},
        "inputs": {
            name: {key: value for key, value in asdict(spec).items() if value}
            for name, spec in signature.inputs.items()
        },
    }


def record_cases(
    model: onnx.ModelProto, source: Source, signature: Signature, folder: Path, summary: str
) -> list[str]:
    """Writes `batch`, and `full` if the signature has other dims too. Returns the kinds."""
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    batches = Signature(signature.batch_only().inputs, [{"batch": rows} for rows in (1, 2, 3)])
    kinds = {"batch": batches} | ({"full": signature} if len(signature.sample) > 1 else {})
    return [it for it in kinds if _record(source, kinds[it], folder / it, summary)]


def _record(source: Source, signature: Signature, folder: Path, summary: str) -> bool:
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
        **request_of(signature),
    }
    folder.mkdir(exist_ok=True)
    np.savez(folder / "truth.npz", allow_pickle=False, **truth)
    (folder / "case.json").write_text(json.dumps(case | sizes, indent=1) + "\n")
    return True
