"""Exports small networks, healthy and broken, as cases for measuring repairs.

Each case is OUT/<architecture>/<kind>/{model.onnx,case.json}, beside the architecture's
reference.onnx: a dynamic export that equals its source at every size that a case asks for.
"""

import argparse
import logging
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import onnxruntime as ort
from architecture import Architecture
from cases import CaseWriter, Source, log

Suite = tuple[Sequence[Architecture[Any]], Callable[[Architecture[Any]], Source]]


# Each suite imports its own framework, so that only that one need be installed.
def torch_suite() -> Suite:
    from attention_modules import ATTENTION_MODULES
    from geometry_modules import GEOMETRY_MODULES
    from image_modules import IMAGE_MODULES
    from sequence_modules import SEQUENCE_MODULES
    from torch_source import with_random_weights
    from transformers_models import TEXT_MODELS, VISION_MODELS
    from transformers_variants import TEXT_VARIANTS, VISION_VARIANTS

    modules = [*IMAGE_MODULES, *SEQUENCE_MODULES, *ATTENTION_MODULES, *GEOMETRY_MODULES]
    models = [*TEXT_MODELS, *VISION_MODELS, *TEXT_VARIANTS, *VISION_VARIANTS]
    return [*modules, *models], with_random_weights


def keras_suite() -> Suite:
    from keras_models import ARCHITECTURES, KerasSource

    return ARCHITECTURES, KerasSource


def paddle_suite() -> Suite:
    from paddle_models import ARCHITECTURES, PaddleSource

    return ARCHITECTURES, PaddleSource


def published_suite() -> Suite:
    from published import ARCHITECTURES, load

    return ARCHITECTURES, load


SUITES = {
    "torch": torch_suite,
    "keras": keras_suite,
    "paddle": paddle_suite,
    "published": published_suite,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("--suite", choices=SUITES, default="torch")
    parser.add_argument("--only", action="append", metavar="NAME", help="repeatable")
    parser.add_argument("--kind", action="append", help="such as static-script; repeatable")
    args = parser.parse_args()
    architectures, load = SUITES[args.suite]()
    by_name = {architecture.name: architecture for architecture in architectures}
    if unknown := set(args.only or ()) - set(by_name):
        parser.error(f"unknown: {', '.join(sorted(unknown))}. Choose from {', '.join(by_name)}")
    warnings.simplefilter("ignore")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    ort.set_default_logger_severity(4)
    failed = False
    for name in args.only or by_name:
        try:
            kinds = CaseWriter(by_name[name], load(by_name[name]), args.out).write(args.kind)
        except Exception as error:  # one architecture must not stop the rest
            log.error("%s failed: %s", name, error)
            failed = True
        else:
            print(f"{name}: {', '.join(kinds)}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
