"""Adds a batch to each of ONNX's operator cases, in every form, and compares the rows.

    python -m benchmarks.batching_cases [--only PATTERN]

The tests run a share of these. Exits 1 if any row is wrong.
"""

from __future__ import annotations

import argparse
import itertools
import re
from collections import Counter

from benchmarks.processes import print_header, print_row
from tests.batching.operator_cases import ARRIVALS, OPERANDS, judge
from tests.shapes.test_conformance import cases

STATUSES = ("batched", "looped", "refused", "wrong", "skipped")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", default=r"^(?!.*_expanded)", help="a pattern for the case's name")
    parser.add_argument("--operands", nargs="+", choices=OPERANDS, default=OPERANDS)
    arguments = parser.parse_args()
    chosen = [case for case in cases() if re.search(arguments.only, case.name)]
    print_header("Batched operands", *STATUSES)
    wrong = []
    for operands in arguments.operands:
        counts: Counter[str] = Counter()
        for case, arrival in itertools.product(chosen, ARRIVALS):
            outcome = judge(case, operands, arrival)
            counts[outcome.status] += 1
            if outcome.status == "wrong":
                wrong.append(f"{case.name}, {operands}, {arrival}: {outcome.detail}")
        print_row(operands, *(counts[status] for status in STATUSES))
    print(*wrong, sep="\n")
    return int(bool(wrong))


if __name__ == "__main__":
    raise SystemExit(main())
