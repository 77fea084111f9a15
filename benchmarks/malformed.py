"""Breaks healthy models in each way that docs/malformed.md lists, and counts what `repair` does.

python -m benchmarks.malformed --operators        ONNX's operator cases
python -m benchmarks.malformed MODEL.onnx ...     your models
python -m benchmarks.malformed --converted OUT    what float16_converters.py wrote
"""

from __future__ import annotations

import argparse
import random
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from tests.malformed.judge import judge, results_of
from tests.malformed.trials import outcomes_for, outcomes_of, tally
from tests.shapes.test_conformance import cases

Outcomes = Iterator[tuple[str, dict[str, str]]]
FLOAT16_TOLERANCE = 2e-2


def feeds_for(model: onnx.ModelProto, size: int) -> dict[str, Any]:
    """Noise for floats and ones for integers, with 2 rows and `size` for every other free dim."""
    feeds, noise = {}, np.random.default_rng(0).standard_normal
    for value in model.graph.input:
        declared = value.type.tensor_type
        shape = [dim.dim_value or (size if at else 2) for at, dim in enumerate(declared.shape.dim)]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
        feeds[value.name] = (noise(shape) if dtype.kind == "f" else np.ones(shape)).astype(dtype)
    return feeds


def working_size(model: onnx.ModelProto) -> int:
    sizes = (32, 16, 64, 800)
    return next((it for it in sizes if results_of(model, feeds_for(model, it)) is not None), 1)


def damaged(paths: list[Path]) -> Outcomes:
    for number, path in enumerate(paths):
        model = onnx.load(path)
        feeds = feeds_for(model, working_size(model))
        yield str(path), outcomes_for(model, feeds, random.Random(number))


def converted(root: Path) -> Outcomes:
    for folder in sorted(root.iterdir()):
        healthy = onnx.load(folder / "healthy.onnx")
        size, outcomes = working_size(healthy), {}
        wanted = results_of(healthy, feeds_for(healthy, size))
        for path in sorted(folder.glob("*-*.onnx")) if wanted else ():
            half = onnx.load(path)
            types = [it.type.tensor_type.elem_type for it in half.graph.output]
            truth = [
                a.astype(onnx.helper.tensor_dtype_to_np_dtype(t)) for a, t in zip(wanted, types)
            ]
            feeds = feeds_for(half, size)
            outcomes[path.stem] = judge(healthy, half, feeds, truth, FLOAT16_TOLERANCE)
        yield folder.name, outcomes


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", type=Path, nargs="*")
    parser.add_argument("--operators", action="store_true")
    parser.add_argument("--converted", type=Path, metavar="OUT")
    parser.add_argument("--part", default="1/1", help="2/3 is the second third of the cases")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    onnxruntime.set_default_logger_severity(4)
    outcomes = converted(arguments.converted) if arguments.converted else damaged(arguments.models)
    if arguments.operators:
        part, parts = map(int, arguments.part.split("/"))
        chosen = sorted(cases(), key=lambda case: case.name)[part - 1 :: parts]
        outcomes = ((case.name, outcomes_of(case)) for case in chosen)
    counts, faults = tally(outcomes)
    for (name, damage), outcome in faults.items():
        print(f"{name}, {damage}: {' '.join(outcome.split()):.260}")
    for damage, found in counts.items():
        print(f"{damage:20}", ", ".join(f"{number} {kind}" for kind, number in found.most_common()))
    return int(any(outcome.startswith(("wrong", "crashed")) for outcome in faults.values()))


if __name__ == "__main__":
    sys.exit(main())
