"""What a release could promise, as JSON data.

To record a release, run this file in its checkout, and keep the Python names that the user docs
show. A class that users never construct gets null in place of its parameters.
"""

import argparse
import dataclasses
import enum
import importlib
import inspect
import json

import onnx_mend
from onnx_mend.cli.arguments import build_parser
from onnx_mend.keywords import SizeKeywords
from onnx_mend.report.catalogue import catalogue_data

# What the docs import, beside `onnx_mend.__all__`.
DOCUMENTED = {
    "onnx_mend.testing": ["assert_equivalent", "assert_meets_contract"],
    "onnx_mend.ir_utils.files": ["to_proto"],
    "onnx_mend.passes.hooks": ["PrintIR", "Timer", "VerifyEach"],
}
# `**sizes` stands for these. A test shows that each default gives what leaving it out gives.
SIZE_DEFAULTS = dict.fromkeys(SizeKeywords.__annotations__) | {
    "dynamic_batch": False,
    "decoder": False,
    "assume": (),
    "explain": (),
}
SIZE_KEYWORDS = [f"*{name}={default!r}" for name, default in SIZE_DEFAULTS.items()]


def parameters(function):
    """Each as `name`, with `*` before it if it is a keyword only, and `=` and any plain default."""
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    marks = {"KEYWORD_ONLY": "*", "VAR_POSITIONAL": "...", "VAR_KEYWORD": "**"}
    listed = [marks.get(it.kind.name, "") + it.name + default_of(it) for it in found]
    return [one for it in listed for one in (SIZE_KEYWORDS if it == "**sizes" else [it])]


def default_of(parameter):
    if parameter.default is parameter.empty:
        return ""
    is_plain = parameter.default is None or isinstance(parameter.default, int | float | str | tuple)
    return f"={parameter.default!r}" if is_plain else "="


def members(kind):
    """The public members that are ours, with the parameters of each method."""
    if issubclass(kind, enum.Enum):
        return {f"{it.name}={it.value}": [] for it in kind}
    ours = [base for base in kind.__mro__ if base.__module__.startswith("onnx_mend")]
    names = {name for base in ours for name in vars(base)}
    names |= (
        {it.name for it in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    )
    found = {name: getattr(kind, name, None) for name in sorted(names) if name[0] != "_"}
    return {
        name: parameters(it) if inspect.isroutine(it) and callable(it) else []
        for name, it in found.items()
    }


def python_names():
    names = {}
    for module, exported in {"onnx_mend": onnx_mend.__all__, **DOCUMENTED}.items():
        for name in exported:
            thing = getattr(importlib.import_module(module), name)
            is_enum = isinstance(thing, enum.EnumType)
            names[f"{module}.{name}"] = [] if is_enum else parameters(thing)
            for member, taken in members(thing).items() if inspect.isclass(thing) else ():
                names[f"{module}.{name}.{member}"] = taken
    return names


def flags():
    (commands,) = (
        it for it in build_parser()._actions if isinstance(it, argparse._SubParsersAction)
    )
    return {
        name: sorted(flag for action in parser._actions for flag in action.option_strings)
        for name, parser in commands.choices.items()
    }


def passes():
    catalogue = catalogue_data()
    options = {it["name"]: [one["name"] for one in it["options"]] for it in catalogue["passes"]}
    return options | {name: [] for name in catalogue["pipelines"]}


def surface():
    return {"python": python_names(), "flags": flags(), "passes": passes()}


if __name__ == "__main__":
    print(json.dumps(surface(), indent=1))
