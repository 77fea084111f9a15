"""Calls a user's function with a model's inputs, and names what it returns."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from onnx_mend.ir_utils.errors import UsageError, suggest

Arguments: TypeAlias = tuple[Sequence[Any], Mapping[str, Any]]
Convention: TypeAlias = Callable[[Mapping[str, Any]], Arguments]
"""Turns the inputs, by their names in the model, into the arguments of a call."""


def conventions(function: Callable[..., Any], names: Sequence[str]) -> list[Convention]:
    """The ways to pass these inputs that the signature allows: by name, in order, or as a dict."""
    ways: list[Convention] = [
        lambda feeds: ((), feeds),
        lambda feeds: (tuple(feeds.values()), {}),
        lambda feeds: ((dict(feeds),), {}),
    ]
    return [way for way in ways if can_bind(function, way(dict.fromkeys(names)))]


def can_bind(function: Callable[..., Any], arguments: Arguments) -> bool:
    """Whether the function's signature takes these arguments."""
    try:
        inspect.signature(function).bind(*arguments[0], **arguments[1])
    except TypeError:
        return False
    except ValueError:  # a compiled function shows no signature
        pass
    return True


def arrays_in(tree: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each array in nested tuples, lists, dicts and dataclasses, with the keys that lead to it."""
    if hasattr(tree, "__array__"):
        yield path, tree
    elif isinstance(tree, Mapping):
        for key, item in tree.items():
            yield from arrays_in(item, (*path, str(key)))
    elif isinstance(tree, list | tuple):
        for key, item in zip(getattr(tree, "_fields", range(len(tree))), tree):
            yield from arrays_in(item, (*path, str(key)))
    elif dataclasses.is_dataclass(tree):
        yield from arrays_in(vars(tree), path)


def with_arrays(tree: Any, arrays: Iterator[Any]) -> Any:
    """A copy of a tree, with the next of `arrays` in each place that `arrays_in` finds."""
    if hasattr(tree, "__array__"):
        return next(arrays)
    if isinstance(tree, Mapping):
        return {key: with_arrays(item, arrays) for key, item in tree.items()}
    if isinstance(tree, list | tuple):
        items = [with_arrays(item, arrays) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        return dataclasses.replace(tree, **with_arrays(vars(tree), arrays))
    return tree


def named_results(result: Any, names: Sequence[str], keys_bind: bool) -> dict[str, Any]:
    """The arrays of a result under the outputs' names. Raises UsageError if they do not fit.

    Unless `keys_bind`, a dict with other keys is taken in its order, as exporters take it.
    """
    if isinstance(result, Mapping) and result.keys() >= set(names):
        return {name: result[name] for name in names}
    if isinstance(result, Mapping) and keys_bind:
        missing = next(name for name in names if name not in result)
        advice = suggest(missing, list(map(str, result)))
        raise UsageError(f"the source returns nothing named {missing!r}. {advice}")
    listed = [np.asarray(result)] if isinstance(result, int | float) else result
    arrays = [array for _, array in arrays_in(listed)]
    if len(arrays) != len(names):
        raise UsageError(
            f"the source returns {len(arrays)} array{'s' * (len(arrays) != 1)} "
            f"in a {type(result).__name__}, and the model's outputs are {', '.join(names)}"
        )
    return dict(zip(names, arrays))
