"""How many values the shape analysis resolves, and whether onnxruntime contradicts any claim.

    python -m benchmarks.shape_coverage MODEL...

Each model runs unoptimised, with every value exposed, at three sizes. A `case.json` beside a model
gives its sizes; other models are taken to read tokens, as MiniLM, Piper and Kokoro do.
"""

import argparse
import json
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx_ir as ir

from onnx_mend import ShapeAnalysis, load_model
from tests.shapes.oracle import Oracle, is_resolved

TOKEN_COUNTS = (7, 12, 21)
HEADER = "| Model | Values | Seconds | Known rank | Resolved | False claims |\n|" + "---|" * 6


def bindings(path: Path, model: ir.Model) -> Iterator[dict[str, list[int]]]:
    """The shape of each input, for each run."""
    case_path = path.with_name("case.json")
    if case_path.exists():
        case = json.loads(case_path.read_bytes())
        inputs = case["inputs"].items()
        for sizes in case["bindings"][:3]:
            yield {name: [sizes.get(dim, dim) for dim in spec["shape"]] for name, spec in inputs}
        return
    for tokens in TOKEN_COUNTS:
        yield {
            value.name: [
                dim if isinstance(dim, int) else tokens if axis else 1
                for axis, dim in enumerate(value.shape)
            ]
            for value in model.graph.inputs
            if not value.is_initializer()
        }


def measure(path: Path) -> Counter[str]:
    """Counts the outputs of the main graph's nodes. Prints each false claim."""
    model = load_model(path)
    started = time.process_time()
    analysis = ShapeAnalysis(model).run()
    milliseconds = round(1000 * (time.process_time() - started))
    oracle, wrong = Oracle(model), []
    dtypes = {value.name: value.dtype.numpy() for value in model.graph.inputs}
    for shapes in bindings(path, model):
        wrong += oracle.false_claims({n: np.ones(shape, dtypes[n]) for n, shape in shapes.items()})
    for claim in wrong:
        print(f"{path}: {claim}", file=sys.stderr)
    facts = [analysis.fact(value) for value in oracle.values]
    return Counter(
        values=len(facts),
        milliseconds=milliseconds,
        ranked=sum((fact.item or fact).shape is not None for fact in facts),
        resolved=sum(is_resolved(analysis, fact) for fact in facts),
        wrong=len(wrong),
    )


def row(name: str, counts: Counter[str]) -> str:
    """One line of the table."""
    shares = " | ".join(f"{counts[key] / counts['values']:.1%}" for key in ("ranked", "resolved"))
    seconds = counts["milliseconds"] / 1000
    return f"| {name} | {counts['values']:,} | {seconds:.2f} | {shares} | {counts['wrong']} |"


def main() -> int:
    """Prints a Markdown table. The status is 1 if any claim was false."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    paths = parser.parse_args().models
    total: Counter[str] = Counter()
    print(HEADER)
    for path in paths:
        counts = measure(path)
        total += counts
        print(row(str(path), counts), flush=True)
    print(row(f"all {len(paths)}", total))
    return int(total["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
