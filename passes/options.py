"""A pass's options are its dataclass fields. This turns them into text and back."""

from __future__ import annotations

import dataclasses
import re
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal

from onnx_mend.ir_utils.errors import UsageError, suggest
from onnx_mend.passes.base import Pass

WORD = r'[^\s,{}()="]+'
"""A name, or a value that needs no quotes."""

_KINDS = {bool: "true or false", int: "an integer", float: "a number", str: "text"}


def options_of(kind: type[Pass]) -> dict[str, dataclasses.Field[Any]]:
    """The options of a pass, by their names in pipeline text."""
    described: Any = kind
    fields = dataclasses.fields(described) if dataclasses.is_dataclass(described) else ()
    return {field.name.replace("_", "-"): field for field in fields if field.init and field.repr}


def create_pass(kind: type[Pass], given: Mapping[str, str]) -> Pass:
    """A pass with the options that the text gave it."""
    options = options_of(kind)
    hints = typing.get_type_hints(kind) if given else {}
    arguments: dict[str, object] = {}
    for name, text in given.items():
        if name not in options:
            raise UsageError(f"{kind.name} has no option {name!r}. {suggest(name, options)}")
        attribute = options[name].name
        arguments[attribute] = parse_value(text, hints[attribute], f"{name} of {kind.name}")
    for name, field in options.items():
        has_default = (field.default, field.default_factory) != (dataclasses.MISSING,) * 2
        if name not in given and not has_default:
            raise UsageError(f"{kind.name} needs an option: write {kind.name}{{{name}=...}}")
    try:
        return kind(**arguments)
    except ValueError as error:
        raise UsageError(f"{kind.name} rejects its options: {error}") from error


def format_options(step: Pass) -> str:
    """`{name=value,...}` for the options that are not at their defaults."""
    pairs = [
        f"{name}={format_value(getattr(step, field.name))}"
        for name, field in options_of(type(step)).items()
        if getattr(step, field.name) != field.default
    ]
    return f"{{{','.join(pairs)}}}" if pairs else ""


def format_value(value: object) -> str:
    """A value as pipeline text."""
    if value is None or isinstance(value, bool):
        return str(value).lower()
    text = str(value)
    is_plain = re.fullmatch(WORD, text) and text != "none"
    return text if is_plain else '"' + text.replace('"', '""') + '"'


def parse_value(token: str, hint: Any, option: str) -> Any:
    """The value that a token, quoted or not, has as an option of the type `hint`."""
    is_union = typing.get_origin(hint) in (types.UnionType, typing.Union)
    choices = typing.get_args(hint) if is_union else (hint,)
    if token == "none" and type(None) in choices:
        return None
    text = token[1:-1].replace('""', '"') if token.startswith('"') else token
    kinds = [kind for kind in choices if kind is not type(None)]
    for kind in kinds:
        try:
            return _convert(text, kind)
        except (KeyError, ValueError):
            continue
    raise UsageError(
        f"the option {option} must be {' or '.join(map(_describe, kinds))}, not {text!r}"
    )


def _convert(text: str, kind: Any) -> object:
    if typing.get_origin(kind) is Literal:
        return {str(choice): choice for choice in typing.get_args(kind)}[text]
    if kind is bool:
        return {"true": True, "false": False, "1": True, "0": False}[text.lower()]
    if kind not in _KINDS:
        raise ValueError(text)
    return kind(text)


def _describe(kind: Any) -> str:
    if typing.get_origin(kind) is Literal:
        return " or ".join(map(str, typing.get_args(kind)))
    return _KINDS.get(kind, "given from Python")
