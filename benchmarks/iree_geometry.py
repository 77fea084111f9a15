"""Takes operators that move along an image's axes through IREE, with random small geometries.

    python -m benchmarks.iree_geometry [--models 20] [--seed 0]

ONNX's operator cases have roomy inputs. A network's last stages do not, and IREE has faults that
show only where an axis shrinks to one element. Exits 1 on a miss that `check` does not name.
"""

from __future__ import annotations

import argparse
import collections
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx_ir as ir
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

from onnx_mend.ir_utils.diagnostics import Severity
from onnx_mend.verification.backends.module import BackendError
from tests.support import noise, parse, run
from tests.targets.helpers import apply, assert_right_in_iree, findings

NODES_PER_MODEL = 12
CHANNELS = 4
_REJECTIONS = (runtime.Fail, runtime.InvalidArgument, runtime.RuntimeException)


@dataclass
class Case:
    """One node over an image. `#` in its text stands for its number in a model."""

    sides: list[int]
    dynamic: str
    call: str
    constants: dict[str, Any] = field(default_factory=dict)

    def declaration(self) -> str:
        sides = (f"side{at}_#" if self.dynamic == "all" else n for at, n in enumerate(self.sides))
        batch = 2 if self.dynamic == "none" else "batch#"
        return f"float[{batch}, {CHANNELS}, {', '.join(map(str, sides))}] x#"

    def __str__(self) -> str:
        shown = {k: v.tolist() if v.ndim == 1 else v.shape for k, v in self.constants.items()}
        return f"{self.declaration()} at {self.sides}: {self.call} {shown}".replace("#", "")


def draw(rng: random.Random) -> Case:
    rank = rng.choice([1, 2, 2, 2, 3])

    def some(low: int, high: int, count: int = rank) -> list[int]:
        return [rng.randint(low, high) for _ in range(count)]

    sides, kernel, group = some(1, 6), some(1, 3), rng.choice([1, 1, 2, CHANNELS])
    pads = [rng.randrange(taps) for taps in kernel * 2]
    padding = rng.choice([f"pads={pads}"] * 2 + ['auto_pad="SAME_UPPER"', 'auto_pad="VALID"'])
    # With a longer stride SAME's pad can be negative, and runtimes read that in different ways.
    strides = [rng.randint(1, taps + 1 if "SAME" in padding else 3) for taps in kernel]
    window = f"kernel_shape={kernel}, strides={strides}, {padding}"
    spread = window + (f", dilations={some(1, 2)}" if padding.startswith("pads") else "")
    weight, axes = {"w#": noise(CHANNELS, CHANNELS // group, *kernel)}, range(2, 2 + rank)
    mode = rng.choice(["nearest", "linear"])
    corners = rng.choice(["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"])
    resize = f'Resize<mode="{mode}", coordinate_transformation_mode="{corners}">'
    scales = np.float32([1, 1, *rng.choices([0.5, 1, 1.5, 2], k=rank)])
    bounds = {"b#": some(-3, 2), "e#": some(1, 7), "a#": list(axes), "s#": some(1, 3)}
    margins = np.int64([0, 0, *some(-1, 2), 0, 0, *some(-1, 2)])
    call, constants = rng.choice(
        [
            (f"Conv<{spread}, group={group}>(x#, w#)", weight),
            (f"ConvTranspose<{spread}, group={group}>(x#, w#)", weight),
            (f"MaxPool<{spread}>(x#)", {}),
            (f"AveragePool<{window}, count_include_pad={rng.randrange(2)}>(x#)", {}),
            (f"{resize}(x#, , s#)", {"s#": scales}),
            ("Slice(x#, b#, e#, a#, s#)", {k: np.int64(v) for k, v in bounds.items()}),
            (f'Pad<mode="{rng.choice(["constant", "edge", "reflect"])}">(x#, p#)', {"p#": margins}),
        ]
    )
    return Case(sides, rng.choice(["none", "batch", "all"]), call, constants)


def model_and_feeds(cases: Sequence[Case]) -> tuple[ir.Model, dict[str, Any]]:
    inputs, outputs, nodes, constants, feeds = [], [], [], {}, {}
    for at, case in enumerate(cases):
        number = str(at)
        inputs.append(case.declaration().replace("#", number))
        outputs.append(f"float[{', '.join('?' * (2 + len(case.sides)))}] y{at}")
        nodes.append(f"y{at} = {case.call.replace('#', number)}")
        constants |= {name.replace("#", number): it for name, it in case.constants.items()}
        feeds[f"x{at}"] = noise(2, CHANNELS, *case.sides)
    text = f"g ({', '.join(inputs)}) => ({', '.join(outputs)}) {{ {' '.join(nodes)} }}"
    return parse(text, 19, **constants), feeds


def valid_cases(rng: random.Random) -> Iterator[Case]:
    """Those for which onnxruntime gives elements, at a size that ONNX's formulas allow."""
    while True:
        model, feeds = model_and_feeds([case := draw(rng)])
        static, _ = model_and_feeds([Case(case.sides, "none", case.call, case.constants)])
        try:
            (result,) = run(model, **feeds)
        except _REJECTIONS:
            continue
        declared = apply(static, "annotate").model.graph.outputs[0].shape
        if result.size and np.abs(result).max() < 1e6 and declared == result.shape:
            yield case


def judge(cases: Sequence[Case]) -> Iterator[tuple[Case, str]]:
    """Compiles the cases as one model, and halves it until each miss stands alone."""
    model, feeds = model_and_feeds(cases)
    result = apply(model, "cleanup,iree,annotate,check-iree")
    try:
        assert_right_in_iree(result.model, model, feeds)
        yield from ((case, "right") for case in cases)
    except (AssertionError, BackendError) as error:
        if len(cases) > 1:
            yield from judge(cases[: len(cases) // 2])
            yield from judge(cases[len(cases) // 2 :])
        elif findings(result, Severity.ERROR) or findings(result, Severity.WARNING):
            yield cases[0], "named miss"
        else:
            yield cases[0], "rejected" if isinstance(error, BackendError) else "wrong values"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--models", type=int, default=20, help=f"of {NODES_PER_MODEL} nodes each")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    cases, counts = valid_cases(random.Random(arguments.seed)), collections.Counter[str]()
    for _ in range(arguments.models):
        for case, verdict in judge([next(cases) for _ in range(NODES_PER_MODEL)]):
            counts[verdict] += 1
            if verdict != "right":
                print(f"{verdict}: {case}", flush=True)
    print(dict(counts))
    return int(counts["rejected"] + counts["wrong values"] > 0)


if __name__ == "__main__":
    raise SystemExit(main())
