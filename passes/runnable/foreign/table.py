"""The table of foreign operators, and how a node's inputs and attributes reach a row.

A row is a function. An attribute goes to the parameter of its name, and the inputs go to the other
parameters in order. Each annotation says what the row needs: a `Tensor`, or a constant such as an
`int`. A parameter whose name starts with `_` does not affect the result.
"""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import constant_tensor, is_standard, is_used
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite
from onnx_mend.passes.runnable.drafting import Drafter, require
from onnx_mend.passes.runnable.tensors import Tensor

Results: TypeAlias = "Tensor | Sequence[Tensor]"
_Build = TypeVar("_Build", bound=Callable[..., Results])
_NUMPY_KINDS = {bool: "biu", int: "iu", float: "biuf", str: "SUO"}


@dataclass(frozen=True)
class _Row:
    build: Callable[..., Results]
    aliases: Mapping[str, str]

    def arguments(self, node: ir.Node, skipped: Sequence[str], drafter: Drafter) -> dict[str, Any]:
        hints = typing.get_type_hints(self.build)
        parameters = {
            name.removeprefix("_"): it
            for name, it in inspect.signature(self.build).parameters.items()
            if hints[name] is not Drafter
        }
        given: dict[str, Any] = {}
        for name, held in node.attributes.items():
            if name not in skipped:
                own = self.aliases.get(name, name)
                require(own in parameters and own not in given, f"it has the attribute {name!r}")
                given[own] = held.value
        inputs = list(node.inputs)
        waiting = [
            n for n, it in parameters.items() if n not in given and it.kind != it.KEYWORD_ONLY
        ]
        while waiting and inputs:
            name = waiting.pop(0)
            is_list = hints[parameters[name].name] == list[Tensor]
            given[name] = _take_list(inputs, len(waiting)) if is_list else inputs.pop(0)
        require(not any(inputs), f"it has {len(node.inputs)} inputs")
        arguments: dict[str, Any] = {name: drafter for name, it in hints.items() if it is Drafter}
        for name, it in parameters.items():
            if given.get(name) is not None:
                arguments[it.name] = _converted(name, given[name], hints[it.name], drafter)
            elif it.default is it.empty:
                require(
                    hints[it.name] is object or _is_optional(hints[it.name]), f"it lacks {name!r}"
                )
                arguments[it.name] = None
        return arguments


@dataclass
class ForeignTable:
    """The rows of one family of operators. A name has one row for each of its overloads."""

    rows: dict[str, list[_Row]] = field(default_factory=dict)

    def row(self, *names: str, **aliases: str) -> Callable[[_Build], _Build]:
        """Adds a function under these names, or its own. An alias is an attribute's other name."""

        def add(build: _Build) -> _Build:
            for name in names or [build.__name__]:
                self.rows.setdefault(name, []).append(_Row(build, aliases))
            return build

        return add

    def build(
        self, name: str, node: ir.Node, drafter: Drafter, skipped: Sequence[str]
    ) -> list[ir.Value]:
        """The node's outputs by the first row that takes it. Else raises the first one's reason."""
        reasons = []
        for row in self.rows[name]:
            try:
                with drafter.drafting(node):
                    built = row.build(**row.arguments(node, skipped, drafter))
                    results = [built] if isinstance(built, Tensor) else built
                    is_whole = not any(map(is_used, node.outputs[len(results) :]))
                    require(is_whole, f"more than its first {len(results)} outputs are read")
                    return [it.value for it in results]
            except CannotRewrite as reason:
                reasons.append(reason)
        raise reasons[0]


def _take_list(inputs: list[ir.Value | None], later: int) -> list[ir.Value | None]:
    """A list is one sequence, or all the inputs that the later parameters leave."""
    maker = inputs[0].producer() if inputs[0] else None
    is_sequence = is_standard(maker, "SequenceConstruct")
    count = len(inputs) - later if len(inputs) > later else len(inputs)
    taken = [inputs.pop(0) for _ in range(1 if is_sequence else count)]
    return list(maker.inputs) if maker and is_sequence else taken


def _is_optional(hint: Any) -> bool:
    return type(None) in typing.get_args(hint)


def _converted(name: str, given: Any, hint: Any, drafter: Drafter) -> Any:
    if _is_optional(hint):
        hint = typing.get_args(hint)[0]
    if hint is object:
        return given
    if hint == list[Tensor]:
        require(all(isinstance(it, ir.Value) for it in given), f"its {name!r} has a gap")
        return [Tensor(it, drafter) for it in given]
    if hint is Tensor and isinstance(given, ir.Value):
        return Tensor(given, drafter)
    content = _content(name, given, drafter)
    if hint is Tensor:
        require(content.dtype.kind in "biuf", f"its {name!r} is no number")
        return Tensor(drafter.constant(content), drafter)
    (kind,) = typing.get_args(hint) or [hint]
    fits = content.dtype.kind in _NUMPY_KINDS[kind] or not content.size
    require(fits and (kind is not hint or content.size == 1), f"its {name!r} is {content.tolist()}")
    items = content.ravel().tolist()
    items = [it.decode(errors="replace") if isinstance(it, bytes) else kind(it) for it in items]
    return items[0] if kind is hint else items


def _content(name: str, given: Any, drafter: Drafter) -> np.ndarray:
    if not isinstance(given, ir.Value):
        return given.numpy() if isinstance(given, ir.TensorProtocol) else np.asarray(given)
    if (tensor := constant_tensor(given)) is not None:
        return tensor.numpy()
    fact = drafter.fact(given)
    elements = fact.ints or fact.floats
    if elements is None or fact.dtype is None:
        raise CannotRewrite(f"its {name!r} is not a constant")
    return np.array(elements, fact.dtype.numpy())
