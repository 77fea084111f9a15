"""Exports the vision suite: OUT/<family>/model.onnx, with the cases `batch` and `full` in it."""

import argparse
import logging
import sys
import warnings
from pathlib import Path

import onnxruntime as ort
from cases import log
from vision.dense_families import DENSE
from vision.geometry_families import GEOMETRY
from vision.held_out_families import HELD_OUT
from vision.recorded import write_cases
from vision.timm_families import TIMM
from vision.transformers_families import TRANSFORMERS

FAMILIES = {family.name: family for family in (*TIMM, *TRANSFORMERS, *DENSE, *GEOMETRY, *HELD_OUT)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("--part", choices=("dev", "held-out", "all"), default="all")
    parser.add_argument("--only", action="append", metavar="NAME", choices=FAMILIES)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    ort.set_default_logger_severity(4)
    failed = False
    for name in args.only or FAMILIES:
        if args.part not in ("all", "held-out" if FAMILIES[name] in HELD_OUT else "dev"):
            continue
        try:
            kinds = write_cases(FAMILIES[name], args.out)
        except Exception as error:  # one family must not stop the rest
            log.error("%s failed: %s", name, error)
            failed = True
        else:
            print(f"{name}: {', '.join(kinds)}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
