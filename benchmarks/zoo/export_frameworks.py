"""Exports the frameworks suite: OUT/<family>/<exporter>/model.onnx, with `batch` and `full`."""

import argparse
import warnings
from pathlib import Path

import onnxruntime as ort
from cases import log, require_equal
from export import Suite
from recording import is_held_out, record_cases


# Each imports its own framework, so that only that one need be installed.
def jax_suite() -> Suite:
    from frameworks.jax_families import FAMILIES
    from frameworks.jax_source import JaxSource

    return FAMILIES, JaxSource


def keras_suite() -> Suite:
    from frameworks.keras_families import FAMILIES
    from frameworks.tflite_source import LiteSource

    return FAMILIES, LiteSource


SUITES = {"jax": jax_suite, "keras": keras_suite}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("framework", choices=SUITES)
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("--part", choices=("dev", "held-out", "all"), default="all")
    parser.add_argument("--only", action="append", metavar="NAME", help="repeatable")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    ort.set_default_logger_severity(4)
    families, load = SUITES[args.framework]()
    for family in (it for it in families if not args.only or it.name in args.only):
        if args.part not in ("all", "held-out" if is_held_out(family.name) else "dev"):
            continue
        source, signature = load(family), family.signature
        for exporter in source.exporters:
            folder = args.out / family.name / exporter
            summary = f"{family.name}, exported at one size by {exporter}."
            try:
                model = source.export(exporter, signature, False)
                require_equal(model, source, signature, [signature.sample])
            except Exception as error:  # exporters raise many types
                log.warning("%s/%s dropped: %.200s", family.name, exporter, error)
            else:
                kinds = record_cases(model, source, signature, folder, summary)
                print(f"{family.name}/{exporter}: {', '.join(kinds)}", flush=True)


if __name__ == "__main__":
    main()
