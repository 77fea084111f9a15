"""Takes ONNX's operator cases through `--target iree`, then import, compile and run.

    python -m benchmarks.iree_sweep [--variant NAME] [--only REGEX] [--one-in N] [--as-they-are]

docs/iree.md has the method and the results.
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

from benchmarks.iree_sweep.cases import OWN, VARIANTS, all_cases, is_in_sample
from benchmarks.iree_sweep.compiling import VERSION, Modules
from benchmarks.iree_sweep.judging import RIGHT, Outcome, judge
from benchmarks.iree_sweep.learning import learn
from benchmarks.processes import print_header, print_row

_TOGETHER = 20


def main() -> int:
    """Prints each miss and a Markdown table. The status is 1 if a miss was not named."""
    options = _parser().parse_args()
    onnxruntime.set_default_logger_severity(4)
    folder = options.folder / f"iree-{VERSION}-onnx-{onnx.__version__}-{onnxruntime.__version__}"
    modules, log = Modules(folder / "modules"), folder / "outcomes.jsonl"
    is_mended, known = not options.as_they_are, _read(log)
    chosen = {
        (case.name, case.variant, is_mended): case
        for case in _cases(folder / "cases.pickle")
        if case.variant in (options.variant or VARIANTS)
        and re.search(options.only, case.name)
        and is_in_sample(case.name, options.one_in)
    }
    chosen = _operators_in_turn(chosen, options.per_operator or len(chosen))
    pending = [case for key, case in chosen.items() if _is_due(known.get(key), options.again)]
    deadline = time.monotonic() + options.minutes * 60
    while pending and time.monotonic() < deadline:
        outcomes = judge(pending[:_TOGETHER], modules, is_mended)
        del pending[:_TOGETHER]
        with log.open("a", encoding="utf-8") as file:
            file.writelines(json.dumps(dataclasses.asdict(it)) + "\n" for it in outcomes)
    known = _read(log)
    outcomes = [known[key] for key in chosen if key in known]
    _report(outcomes)
    if options.learn:
        learn(list(known.values()), _cases(folder / "cases.pickle"))
    if pending:
        print(f"\n{len(pending)} cases are left: run it again to go on")
    return int(is_mended and any(it.stage != RIGHT and not it.findings for it in outcomes))


def _parser():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("--variant", action="append", choices=VARIANTS, help="default: all")
    add("--only", default="", metavar="REGEX", help="of the cases' names")
    add("--one-in", type=int, default=1, metavar="N", help="a fixed sample of the cases")
    add("--per-operator", type=int, metavar="N", help="only the first cases of each operator")
    add("--as-they-are", action="store_true", help="without `--target iree`")
    add("--again", choices=("all", "misses"), help="judge anew; only changed models are compiled")
    add("--learn", action="store_true", help="write what `check --target iree` knows")
    add("--minutes", type=float, default=float("inf"), help="stop after this long")
    add("--folder", type=Path, default=Path("build/iree-sweep"), help="for modules and outcomes")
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
        seen[case.variant, case.operator] += case.variant != OWN
    return {key: cases[key] for key in sorted(turns, key=turns.get) if turns[key] < count}


def _read(log):
    lines = log.read_text(encoding="utf-8").splitlines() if log.exists() else []
    outcomes = (Outcome(**json.loads(line)) for line in lines)
    return {(it.name, it.variant, it.is_mended): it for it in outcomes}


def _is_due(outcome, again):
    return outcome is None or again == "all" or (again == "misses" and outcome.stage != RIGHT)


def _report(outcomes):
    for it in outcomes:
        if it.stage != RIGHT:
            named = ",".join(it.findings) or "NOT NAMED"
            print(f"{it.variant} {it.name}: {it.stage} [{named}] {it.detail}")
    print_header("Variant", "Truth", "Cases", "Right", "Wrong values", "Not named", "False alarms")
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
            alarms = sum(bool(it.findings) for it in right)
            if part:
                print_row(variant, truth, len(part), len(right), wrong, unnamed, alarms)


if __name__ == "__main__":
    sys.exit(main())
