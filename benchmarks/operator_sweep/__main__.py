"""Takes ONNX's operator cases through `--target`, then import, compile and run.

    python -m benchmarks.operator_sweep TARGET [--variant NAME] [--only REGEX] [--one-in N]

docs/targets.md has the method and the results.
"""

import argparse
import dataclasses
import json
import pickle
import re
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from benchmarks.operator_sweep.cases import (
    DYNAMIC,
    STATIC,
    VARIANTS,
    all_cases,
    is_in_sample,
    pinned,
)
from benchmarks.operator_sweep.judging import REFUSED, RIGHT, Outcome, judge
from benchmarks.operator_sweep.learning import learn
from benchmarks.processes import print_header, print_row
from onnx_mend.passes.registry import TARGETS, target_named

_TOGETHER = 30


def main() -> int:
    """Prints each miss and a Markdown table. The status is 1 if a miss was not named."""
    options = _parser().parse_args()
    onnxruntime.set_default_logger_severity(4)
    shared = options.folder / f"onnx-{onnx.__version__}-{onnxruntime.__version__}"
    kind = _compiler(options.target)
    folder = shared / f"{options.target}-{kind.version}"
    modules, log = kind(folder / "modules", options.target), folder / "outcomes.jsonl"
    cases = _cases(shared / "cases.pickle")
    needs_static_shapes = target_named(options.target).needs_static_shapes
    is_mended, known = not options.as_they_are, _read(log)
    chosen = {
        (case.name, case.variant, is_mended): case
        for case in (map(pinned, cases) if needs_static_shapes else cases)
        if case.variant in (options.variant or VARIANTS)
        and not (needs_static_shapes and case.is_dynamic)
        and re.search(options.only, case.name)
        and is_in_sample(case.name, options.one_in)
    }
    chosen = _operators_in_turn(chosen, options.per_operator or len(chosen))
    pending = [case for key, case in chosen.items() if _is_due(known.get(key), options.again)]
    deadline = time.monotonic() + options.minutes * 60
    while pending and time.monotonic() < deadline:
        outcomes = judge(pending[:_TOGETHER], options.target, modules, is_mended)
        del pending[:_TOGETHER]
        with log.open("a", encoding="utf-8") as file:
            file.writelines(json.dumps(dataclasses.asdict(it)) + "\n" for it in outcomes)
    known = _read(log)
    outcomes = [known[key] for key in chosen if key in known]
    _report(outcomes)
    if options.learn:
        learn(options.target, modules, list(known.values()), cases)
    if pending:
        print(f"\n{len(pending)} cases are left: run it again to go on")
    return int(is_mended and any(it.stage != RIGHT and not it.findings for it in outcomes))


def _compiler(target):
    """Only the one that is asked for has to be installed."""
    if target == "iree":
        from benchmarks.operator_sweep.in_iree import Modules

        return Modules
    from benchmarks.operator_sweep.in_torch_mlir import Programs

    return Programs


def _parser():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("target", choices=TARGETS)
    add("--variant", action="append", choices=VARIANTS, help="default: all")
    add("--only", default="", metavar="REGEX", help="of the cases' names")
    add("--one-in", type=int, default=1, metavar="N", help="a fixed sample of the cases")
    add("--per-operator", type=int, metavar="N", help="only the first of ONNX's cases of each")
    add("--as-they-are", action="store_true", help="without `--target`")
    add("--again", choices=("all", "misses"), help="judge anew; only changed models are compiled")
    add("--learn", action="store_true", help="write what `check --target` knows")
    add("--minutes", type=float, default=float("inf"), help="stop after this long")
    add(
        "--folder", type=Path, default=Path("build/operator-sweep"), help="for modules and outcomes"
    )
    return parser


def _cases(file):
    if not file.exists():
        with np.errstate(all="ignore"):  # the edges overflow on purpose
            file.write_bytes(pickle.dumps(list(all_cases())))
    return pickle.loads(file.read_bytes())


def _operators_in_turn(cases, count):
    """Up to `count` cases of each operator, in an order in which a part of a sweep covers all."""
    seen, turns = Counter(), {}
    for key, case in cases.items():
        turns[key] = seen[case.variant, case.operator]
        seen[case.variant, case.operator] += case.variant in (STATIC, DYNAMIC)
    return {key: cases[key] for key in sorted(turns, key=turns.get) if turns[key] < count}


def _read(log):
    lines = log.read_text(encoding="utf-8").splitlines() if log.exists() else []
    outcomes = (Outcome(**json.loads(line)) for line in lines)
    return {(it.name, it.variant, it.is_mended): it for it in outcomes}


def _is_due(outcome, again):
    return outcome is None or again == "all" or (again == "misses" and outcome.stage != RIGHT)


def _report(outcomes):
    for it in outcomes:
        if it.stage not in (RIGHT, REFUSED):
            named = ",".join(it.findings) or "NOT NAMED"
            print(f"{it.variant} {it.name}: {it.stage} [{named}] {it.detail}")
    print_header("Variant", "Truth", "Cases", "Right", "Refused", "Wrong values", "Not named")
    for variant in VARIANTS:
        for has_onnxruntime, truth in ((True, "onnxruntime"), (False, "recorded")):
            part = [
                it
                for it in outcomes
                if (it.variant, it.has_onnxruntime) == (variant, has_onnxruntime)
            ]
            right = [it for it in part if it.stage == RIGHT]
            wrong = sum(it.stage == "values" for it in part)
            unnamed = sum(it.stage != RIGHT and not it.findings for it in part)
            refused = sum(it.stage == REFUSED for it in part)
            if part:
                print_row(variant, truth, len(part), len(right), refused, wrong, unnamed)


if __name__ == "__main__":
    sys.exit(main())
