"""Writes a family's static export as cases whose truth is what PyTorch gave."""

from pathlib import Path

import onnx
from architecture import Signature
from cases import require_equal
from faults import simplify
from recording import record_cases
from torch_source import TorchSource, with_random_weights

from vision.family import Family


def write_cases(family: Family, out: Path) -> list[str]:
    """Writes `batch`, and `full` if the source takes other sizes. Returns the kinds."""
    architecture = family.architecture()
    source, signature = with_random_weights(architecture, rows=4), architecture.signature
    exporter, model = _export(family, source, signature)
    summary = f"{family.name} from {family.library}, exported at one size by {exporter}."
    asked = signature if family.step else signature.batch_only()
    return record_cases(model, source, asked, out / family.name, summary)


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
