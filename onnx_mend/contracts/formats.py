"""The two kinds of contract, and how their files are read."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

from onnx_mend.ir_utils.errors import UsageError, suggest

VERSION = 1
MAX_FILE_BYTES = 16 << 20

Shape: TypeAlias = Sequence[int | str | None]
"""A number is a static axis, a name is a dynamic one, and None may be anything."""

SEQUENCE_NAMES = ("sequence_length",)
OPTION_NAMES = ("options", "live_candidates")
MANIFEST_KEYS = {
    SEQUENCE_NAMES: ("dynamic_sequence_length", "sequence_length"),
    OPTION_NAMES: ("dynamic_options", "option_count"),
}
_OWN_KEYS = ("version", "inputs", "outputs", "max")


@dataclass(frozen=True)
class ManifestDim:
    """What a manifest says of one dim. `size` is its budget if it is dynamic."""

    names: tuple[str, ...]
    is_dynamic: bool
    size: int | None


@dataclass(frozen=True, kw_only=True)
class Contract:
    """The shapes that a model's inputs and outputs must have. A shape of None may be anything."""

    inputs: Mapping[str, Shape | None]
    outputs: Mapping[str, Shape | None] = field(default_factory=dict)
    max: Mapping[str, int] = field(default_factory=dict)
    """For a dynamic dim, the size up to which the model must work."""
    manifest: Sequence[ManifestDim] = ()
    """A manifest names dims and not axes: those are found in the model."""
    source: str = field(default="the contract", compare=False)


def load_contract(path: str | os.PathLike[str]) -> Contract:
    """Reads a contract or a bundle manifest. Raises UsageError, which names the place."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"cannot read the contract {path}: {reason}") from error
    if len(content) > MAX_FILE_BYTES:
        raise UsageError(f"{path} is too large for a contract, which is a small JSON file")
    return parse_contract(content, str(path))


def parse_contract(content: bytes | str, source: str = "the contract") -> Contract:
    """Reads either format from JSON text."""
    reader = _Reader(source)
    try:
        document = json.loads(content, object_pairs_hook=reader.without_repeats)
    except json.JSONDecodeError as error:
        reader.fail(f"line {error.lineno}, column {error.colno}", f"not valid JSON: {error.msg}")
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{source} is not JSON text in UTF-8 or UTF-16: {error}") from error
    document = reader.mapping(document, "the top level")
    manifest_keys = {"input_names", *(flag for flag, _ in MANIFEST_KEYS.values())}
    return reader.manifest(document) if manifest_keys & document.keys() else reader.own(document)


class _Reader:
    def __init__(self, source: str) -> None:
        self._source = source

    def own(self, document: dict[str, Any]) -> Contract:
        for key in document:
            if key not in _OWN_KEYS:
                self.fail(repr(key), f"a contract has no such key. {suggest(key, _OWN_KEYS)}")
        version = self._required(document, "version", f'Add "version": {VERSION}.')
        if version != VERSION or isinstance(version, bool):
            self.fail("version", f"this onnx-mend reads version {VERSION}, not {_show(version)}")
        given = self._required(document, "inputs", "It gives each input's shape.")
        inputs = self._shapes(given, "inputs")
        outputs = self._shapes(document.get("outputs", {}), "outputs")
        names = {dim for shape in inputs.values() for dim in shape or () if isinstance(dim, str)}
        budgets = {}
        for name, size in self.mapping(document.get("max", {}), "max").items():
            if name not in names:
                self.fail(f"max.{name}", f"no input has this dim. {suggest(name, names)}")
            budgets[name] = self._count(size, f"max.{name}", lowest=1)
        return Contract(inputs=inputs, outputs=outputs, max=budgets, source=self._source)

    def manifest(self, document: dict[str, Any]) -> Contract:
        names = self._required(document, "input_names", "It lists the model's inputs.")
        if not isinstance(names, list) or not names:
            self.fail("input_names", f"expected a list of names, found {_show(names)}")
        for index, name in enumerate(names):
            if not isinstance(name, str):
                self.fail(f"input_names[{index}]", f"expected a name, found {_show(name)}")
        stated = [
            self._manifest_dim(document, dim_names, *keys)
            for dim_names, keys in MANIFEST_KEYS.items()
            if dim_names == SEQUENCE_NAMES or document.keys() & set(keys)
        ]
        return Contract(inputs=dict.fromkeys(names), manifest=stated, source=self._source)

    def _manifest_dim(
        self, document: dict[str, Any], names: tuple[str, ...], flag_key: str, size_key: str
    ) -> ManifestDim:
        flag = self._required(document, flag_key, "It is true or false.")
        if not isinstance(flag, bool):
            self.fail(flag_key, f"expected true or false, found {_show(flag)}")
        size = self._required(document, size_key, "It is a size, or null for no budget.")
        size = None if flag and size is None else self._count(size, size_key, lowest=1)
        return ManifestDim(names, flag, size)

    def _shapes(self, value: object, place: str) -> dict[str, Shape | None]:
        if isinstance(value, list):
            hint = "`onnx-mend inspect MODEL --write-contract FILE` writes a contract"
            self.fail(place, f"expected an object of names and shapes, found a list. {hint}")
        shapes = self.mapping(value, place)
        return {name: self._shape(shape, f"{place}.{name}") for name, shape in shapes.items()}

    def _shape(self, shape: object, place: str) -> Shape | None:
        if shape is None:
            return None
        if not isinstance(shape, list):
            self.fail(place, f'expected a shape such as [1, "length"], found {_show(shape)}')
        return tuple(self._dim(dim, f"{place}[{axis}]") for axis, dim in enumerate(shape))

    def _dim(self, dim: object, place: str) -> int | str | None:
        if dim is None:
            return None
        if dim in (-1, "", "?"):
            self.fail(place, f"{_show(dim)} is no dim: name a dynamic axis, or write null for any")
        if not isinstance(dim, str):
            return self._count(dim, place, lowest=0)
        if dim != dim.strip() or dim.lstrip("+-").isdigit():
            self.fail(place, f"{_show(dim)} is neither a size without quotes nor a trimmed name")
        return dim

    def _count(self, value: object, place: str, lowest: int) -> int:
        number = int(value) if isinstance(value, float) and value.is_integer() else value
        if not isinstance(number, int) or isinstance(number, bool) or not lowest <= number < 2**63:
            self.fail(place, f"expected a whole number from {lowest} up, found {_show(value)}")
        return number

    def _required(self, document: dict[str, Any], key: str, hint: str) -> Any:
        if key not in document:
            self.fail(key, f"this key is missing. {hint}")
        return document[key]

    def mapping(self, value: object, place: str) -> dict[str, Any]:
        if not isinstance(value, dict):
            self.fail(place, f"expected a JSON object, found {_show(value)}")
        return value

    def without_repeats(self, pairs: Collection[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found and found[key] != value:
                self.fail(repr(key), "this key stands twice, with different values")
            found[key] = value
        return found

    def fail(self, place: str, reason: str) -> NoReturn:
        raise UsageError(f"{self._source}: {place}: {reason}")


def _show(value: object) -> str:
    if isinstance(value, list | dict):
        return f"{'a' if value else 'an empty'} {'list' if isinstance(value, list) else 'mapping'}"
    return json.dumps(value)[:60]
