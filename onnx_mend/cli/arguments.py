"""The commands and their flags."""

from __future__ import annotations

import argparse
import math
import os
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from onnx_mend.cli.flags import ONE_SHAPE
from onnx_mend.ir_utils.errors import UsageError

_EPILOG = """\
examples:
  onnx-mend repair broken.onnx -o fixed.onnx
  onnx-mend repair static.onnx -o dynamic.onnx --input-shape pixel_values:batch,3,height,width
  onnx-mend repair model.onnx -o ready.onnx --target iree

exit status:
  0  done
  1  a fault remains or a check failed; nothing is written without --force
  2  bad input or usage"""

_TARGETS = ("iree", "linalg", "tosa", "stablehlo")  # the registry takes too long to import
_SHAPE_FLAGS = ("--input-shape", "--output-shape")


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(
            allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **options
        )

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`")


class _PrintVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from importlib.metadata import version  # slow to import, so not argparse's own action

        print(f"onnx-mend {version('onnx-mend')}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    """The parser of the whole command line."""
    parser = _Parser(
        prog="onnx-mend",
        description="Repair broken ONNX exports, restore their dynamic dims, "
        "and prepare them for MLIR and IREE.",
        epilog=_EPILOG,
    )
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="print the version")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary, add_flags in (
        ("repair", "mend a model, clean it up, verify it and write it", _repair),
        ("check", "list the faults of models, and change nothing", _check),
        ("inspect", "show a model's inputs and outputs, or write its contract", _inspect),
        ("verify", "test two models against each other, or one in a compiler", _verify),
        ("opt", "run chosen passes, as mlir-opt does", _opt),
        ("rules", "list the rules on which a repair may be assumed", _rules),
    ):
        add_flags(commands.add_parser(name, help=summary, description=summary))
    return parser


def parse_arguments(words: Sequence[str]) -> argparse.Namespace:
    """Parses a command line. A shape may start with -1 or span words, and a flag may have `_`."""
    joined: list[str] = []
    for word in words:
        last = joined[-1] if joined else ""
        if last in _SHAPE_FLAGS and (word.startswith("-1") or not word.startswith("-")):
            joined[-1] += f"={word}"
        elif last.startswith(tuple(f"{it}=" for it in _SHAPE_FLAGS)) and _continues_a_shape(word):
            joined[-1] += f" {word}"
        else:
            joined.append(re.sub(r"^--[\w-]+", lambda flag: flag[0].replace("_", "-"), word))
    parser = build_parser()
    arguments, rest = parser.parse_known_args(joined, argparse.Namespace(words=list(words)))
    if rest and (arguments.command != "check" or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if arguments.command == "check":
        arguments.models += rest  # those that follow a flag
        first, *others = arguments.models
        arguments.model = None if others or os.path.isdir(first) else first
    return arguments


def _continues_a_shape(word: str) -> bool:
    is_part = re.fullmatch(r"-1|[0-9]+", word) or ONE_SHAPE.fullmatch(word)
    return bool(is_part) and not os.path.exists(word)  # else it is the model


def _repair(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL")
    _writing(parser, required=True)
    _renaming(_cutting(parser))
    _sizes(parser)
    _examples(parser)
    goal = _goal(parser)
    goal.add_argument("--opset", type=int, metavar="N", help="convert the model to this opset")
    goal.add_argument(
        "--ir-version", type=int, metavar="N", help="write this IR version, for an older runtime"
    )
    goal.add_argument("--strict", action="store_true", help="be safe against rare sources too")
    testing = _testing(parser)
    _backend(testing)
    testing.add_argument("--no-verify", action="store_true", help="do not test the result")
    _passes(parser)
    output = _output(parser)
    output.add_argument("--report", metavar="FILE.html", help="write a page that shows each repair")


def _check(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", metavar="MODEL", nargs="+", help="a model, or a folder of them")
    parser.add_argument("--jobs", type=_jobs, metavar="N", help="models to check at a time")
    _cutting(parser)
    _sizes(parser)
    _examples(parser)
    _goal(parser)
    _testing(parser).add_argument("--no-verify", action="store_true", help="do not run the model")
    _output(parser)


def _inspect(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("--write-contract", metavar="FILE", help="write the dims as a contract")
    parser.add_argument("--write-manifest", metavar="FILE", help="write them as a bundle manifest")
    _output(parser, has_findings=False)


def _verify(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="A")
    parser.add_argument("other", metavar="B", nargs="?", help="optional with --source or --backend")
    _source(parser)
    _backend(_testing(parser))
    _output(parser, has_findings=False)


def _opt(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", nargs="?")
    _writing(parser, required=False)
    passes = _passes(parser)
    passes.add_argument("--passes", metavar="PIPELINE", help="as in 'a,b{option=1},repeat(c,d)'")
    passes.add_argument("--list", action="store_true", help="list the passes and the pipelines")
    _renaming(_cutting(parser))
    _sizes(parser)
    _output(parser)


def _rules(parser: argparse.ArgumentParser) -> None:
    _output(parser, has_findings=False)


def _writing(parser: argparse.ArgumentParser, required: bool) -> None:
    parser.add_argument("-o", "--output", metavar="OUT", required=required, help="file to write")
    parser.add_argument(
        "--force", action="store_true", help="write it even if a fault remains; still exits 1"
    )


def _cutting(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("inputs and outputs")
    for flag, purpose in (
        ("--outputs", "return these values instead, and drop what they do not need"),
        ("--cut-inputs", "make inputs of these values, and drop what computed them"),
    ):
        group.add_argument(flag, metavar="NAME", action="extend", nargs="+", help=purpose)
    return group


def _renaming(group: argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--rename",
        metavar="OLD=NEW",
        action="append",
        default=[],
        help="rename an input or an output; can be repeated",
    )


def _sizes(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("sizes (each flag can be repeated)")
    for flag, form, purpose in (
        (
            "--input-shape",
            "NAME:DIMS",
            "as in x:batch,3,h,w; names are dynamic, numbers are fixed, _ stays as it is",
        ),
        ("--output-shape", "NAME:DIMS", "what an output must be, as in mask:batch,1,h,w"),
        ("--input-value", "NAME=VALUE", "make an input a constant, as in sr=16000"),
        ("--sample", "DIM=N", "an export-time size that the file no longer tells"),
        ("--set", "NODE:AXIS=EXPR", "settle a size by hand, as in Resize_5:2=h//16,3=w//16"),
        ("--assume", "RULE[:NODE]", "accept `likeliest`, or a rule that `onnx-mend rules` lists"),
        ("--explain", "NODE", "show what was decided at a node, and the rival readings"),
    ):
        group.add_argument(flag, metavar=form, action="append", default=[], help=purpose)
    group.add_argument(
        "--dynamic-batch", action="store_true", help="find the batch axes and make them dynamic"
    )
    group.add_argument(
        "--decoder", action="store_true", help="find a decoder's batch and lengths, and do the same"
    )


def _examples(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--example",
        metavar="FILE",
        action="append",
        default=[],
        help="inputs and true outputs as an .npz or a test_data_set_N folder, "
        "or an export at other sizes; can be repeated",
    )
    _source(parser)


def _source(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--source",
        metavar="FILE.py:NAME",
        help="run this file, and compare with the module or function of that name",
    )


def _goal(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("requirements")
    group.add_argument("--contract", metavar="FILE", help="the axes that must be dynamic")
    group.add_argument(
        "--target", type=str.lower, choices=_TARGETS, help="the compiler that will import the model"
    )
    return group


def _testing(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("running the model")
    group.add_argument(
        "--inputs", metavar="FILE", help="your own test inputs: an .npz or a test_data_set_N folder"
    )
    group.add_argument(
        "--input-range",
        metavar="NAME:LOW,HIGH",
        action="append",
        default=[],
        help="the values that an input may take; can be repeated",
    )
    group.add_argument("--seed", type=_seed, metavar="N", help="seed of the test inputs and sizes")
    group.add_argument("--time-limit", type=_seconds, metavar="SECONDS", help="for verification")
    group.add_argument(
        "--custom-ops",
        metavar="LIBRARY",
        action="append",
        default=[],
        help="a library of your own onnxruntime kernels; can be repeated",
    )
    return group


def _backend(group: argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--backend",
        type=str.lower,
        choices=["onnxruntime", *_TARGETS],
        default="onnxruntime",
        help="compile the model with this, and compare it with onnxruntime",
    )
    group.add_argument(
        "--reproducer",
        metavar="FILE",
        help="if the backend fails, write the smallest model that does",
    )


def _passes(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("passes")
    for flag, purpose in (
        ("--skip-pass", "switch off a pass or a named pipeline; can be repeated"),
        ("--print-ir-after", "print the model to stderr after this pass, or after 'all'"),
    ):
        group.add_argument(
            flag, metavar="NAME", action="extend", type=_names, default=[], help=purpose
        )
    group.add_argument("--verify-each", action="store_true", help="check the model after each pass")
    group.add_argument("--timing", action="store_true", help="show the time of each pass")
    group.add_argument("--statistics", action="store_true", help="show what the passes counted")
    return group


def _output(parser: argparse.ArgumentParser, has_findings: bool = True) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("output")
    group.add_argument("--json", action="store_true", help="print versioned JSON instead of text")
    group.add_argument("-q", "--quiet", action="store_true", help="print errors only")
    if has_findings:
        group.add_argument(
            "-v", "--verbose", action="store_true", help="list every finding and check in full"
        )
    return group


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _seed(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text)


def _jobs(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")
