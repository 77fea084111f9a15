"""The command line of a suite of families."""

import argparse
import logging
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import onnxruntime as ort
from cases import log

from vision.family import Family
from vision.recorded import write_cases


def export_suite(description: str, dev: Iterable[Family], held_out: Sequence[Family]) -> int:
    families = {family.name: family for family in (*dev, *held_out)}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("--part", choices=("dev", "held-out", "all"), default="all")
    parser.add_argument("--only", action="append", metavar="NAME", choices=families)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    ort.set_default_logger_severity(4)
    failed = False
    for name in args.only or families:
        if args.part not in ("all", "held-out" if families[name] in held_out else "dev"):
            continue
        try:
            kinds = write_cases(families[name], args.out)
        except Exception as error:  # one family must not stop the rest
            log.error("%s failed: %s", name, error)
            failed = True
        else:
            print(f"{name}: {', '.join(kinds)}", flush=True)
    return int(failed)
