"""Exports the sequence suite: OUT/<model type>/<form>-<precision>-<exporter>/model.onnx."""

import argparse
import logging
import warnings
from pathlib import Path

import onnxruntime as ort
import transformers
from cases import log
from recording import is_held_out
from sequence.model_types import model_types
from sequence.recorded import write_cases


def main() -> None:
    types = model_types()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("--part", choices=("dev", "held-out", "all"), default="all")
    parser.add_argument("--only", action="append", metavar="TYPE", choices=types)
    parser.add_argument("--shard", nargs=2, type=int, default=(0, 1), metavar=("INDEX", "COUNT"))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.getLogger().setLevel(logging.ERROR)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    log.setLevel(logging.WARNING)
    transformers.logging.set_verbosity_error()
    ort.set_default_logger_severity(4)
    parts = {name: "held-out" if is_held_out(name) else "dev" for name in args.only or types}
    wanted = [name for name, part in parts.items() if args.part in ("all", part)]
    for name in wanted[args.shard[0] :: args.shard[1]]:
        try:
            print(f"{name}: {', '.join(write_cases(name, args.out))}", flush=True)
        except Exception as error:  # many types do not shrink, and that must not stop the rest
            log.warning("%s left out: %.200s", name, error)


if __name__ == "__main__":
    main()
