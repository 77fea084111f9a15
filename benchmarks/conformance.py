"""Takes ONNX's own operator cases through the default pipeline, and counts those that pass.

    python -m benchmarks.conformance [--variant NAME] [--only REGEX] [--verify]

docs/conformance.md explains the variants and the checks.
"""

import argparse
import re
import sys
from collections import Counter

import onnx
import onnxruntime

from benchmarks.processes import print_header, print_row
from tests.conformance.exclusions import exclusion_for
from tests.conformance.judge import judge
from tests.conformance.variants import VARIANTS
from tests.shapes.test_conformance import cases

COLUMNS = (
    *("Cases", "Pass", "Excluded", "Fail", "Refused", "Repaired", "Rewritten"),
    *("Not run", "Run at two sizes", "Dims checked"),
)


def main() -> int:
    """Prints a Markdown table, then each exclusion and failure. The status is 1 if one failed."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--variant", action="append", choices=VARIANTS, help="default: all")
    parser.add_argument("--only", default="", metavar="REGEX", help="of the cases' names")
    parser.add_argument("--verify", action="store_true", help="with verification, which is slow")
    options = parser.parse_args()
    chosen = [case for case in cases() if re.search(options.only, case.name)]
    if not chosen:
        parser.error(f"no case matches {options.only}")
    print(f"onnx {onnx.__version__}, onnxruntime {onnxruntime.__version__}")
    print_header("Variant", *COLUMNS)
    excluded, failures = Counter(), []
    for variant in options.variant or VARIANTS:
        counts = Counter()
        for case in chosen:
            outcome = judge(case, variant, options.verify)
            if exclusion := exclusion_for(case.name, variant, outcome.faults):
                excluded[exclusion] += 1
                verdict = "Excluded"
            elif outcome.faults:
                failures.append(f"failed: {variant} {case.name}: {outcome.faults[0]}")
                verdict = "Fail"
            else:
                verdict = "Refused" if outcome.refused else "Pass"
            counts["Cases"] += 1
            counts[verdict] += 1
            counts["Repaired"] += outcome.repaired
            counts["Rewritten"] += outcome.rewritten
            counts["Not run"] += verdict == "Pass" and not outcome.sizes
            counts["Run at two sizes"] += outcome.sizes > 1
            counts["Dims checked"] += outcome.dims
        print_row(variant, *(f"{counts[column]:,}" for column in COLUMNS))
    print()
    for exclusion, count in excluded.items():
        print(f"excluded: {count} {exclusion.variant} {exclusion.cases}: {exclusion.reason}")
    print(*failures, sep="\n")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
