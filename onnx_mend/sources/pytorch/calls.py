"""One call of a torch function, taken apart into its tensors, its numbers and all the rest."""

from __future__ import annotations

import enum
import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from onnx_mend.learning.formulas import Number
from onnx_mend.learning.traces import TO_THE_END, Shape

_UPDATES = frozenset({"__setitem__", "__iand__", "__ior__", "__ixor__"})


class _Blank(enum.Enum):
    TENSOR = enum.auto()
    NUMBER = enum.auto()
    DEVICE = enum.auto()


@dataclass(frozen=True)
class TorchCall:
    """A function, and its arguments with a blank for each tensor and each number."""

    function: Callable[..., Any]
    form: Hashable

    @classmethod
    def of(
        cls, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[TorchCall, list[torch.Tensor], list[Number]]:
        """The call, and what fills its blanks."""
        tensors: list[torch.Tensor] = []
        numbers: list[Number] = []
        return cls(function, _form((tuple(args), kwargs), tensors, numbers)), tensors, numbers

    @functools.cached_property
    def name(self) -> str:
        """The function's name."""
        return name_of_function(self.function)

    @property
    def is_in_place(self) -> bool:
        """Whether it changes its first tensor."""
        keywords = dict(self.form[1][1][1])  # type: ignore[index]
        is_named_so = self.name.endswith("_") and not self.name.endswith("__")
        return is_named_so or self.name in _UPDATES or keywords.get("inplace") is True

    def arguments(
        self, tensors: Iterable[Any], numbers: Sequence[Any], device: str = "cpu"
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments, with these in the blanks."""
        args, kwargs = _filled(self.form, iter(tensors), iter(numbers), torch.device(device))
        return args, kwargs

    def idle(self, numbers: Sequence[Number]) -> Callable[[Shape], Sequence[Number]] | None:
        """The numbers with which a pad, a roll, a crop or a resize would do nothing."""
        if self.name not in ("pad", "roll", "__getitem__", "interpolate"):
            return None
        args, kwargs = self.arguments(
            itertools.repeat(None), list(map(_Place, range(len(numbers))))
        )
        if kwargs.get("scale_factor") is not None:
            return None
        moved = args[1] if len(args) > 1 else kwargs.get("shifts", kwargs.get("size"))
        places = list(moved) if isinstance(moved, list | tuple) else [moved]
        if not all(isinstance(it, _Place | slice) or it is Ellipsis for it in places):
            return None
        if self.name == "__getitem__" and any(isinstance(it, _Place) for it in places):
            return None

        def idle_numbers(shape: Shape) -> list[Number]:
            found = list(numbers)
            gap = places.index(Ellipsis) if Ellipsis in places else len(places)
            for index, place in enumerate(places):
                if isinstance(place, slice):
                    size = shape[index if index < gap else index - len(places)]
                    is_from_back = isinstance(place.stop, int) and numbers[place.stop] < 0
                    end = TO_THE_END if is_from_back else size
                    for part, number in ((place.start, 0), (place.stop, end), (place.step, 1)):
                        if isinstance(part, int):
                            found[part] = number
                elif isinstance(place, int):
                    found[place] = shape[index - len(places)] if self.name == "interpolate" else 0
            return found

        return idle_numbers


class _Place(int):
    """Where a number is among the call's numbers."""


def _form(item: Any, tensors: list[torch.Tensor], numbers: list[Number]) -> Hashable:
    if isinstance(item, torch.Tensor | np.ndarray):
        tensors.append(torch.as_tensor(item) if isinstance(item, np.ndarray) else item)
        return _Blank.TENSOR
    if isinstance(item, int | float | np.integer | np.floating) and not isinstance(item, bool):
        numbers.append(int(item) if isinstance(item, int | np.integer) else float(item))
        return _Blank.NUMBER
    if isinstance(item, list | tuple | range):
        kind = tuple if isinstance(item, tuple) else list
        return kind, tuple(_form(it, tensors, numbers) for it in item)
    if isinstance(item, dict):
        return dict, tuple((key, _form(it, tensors, numbers)) for key, it in item.items())
    if isinstance(item, slice):
        return slice, tuple(
            _form(it, tensors, numbers) for it in (item.start, item.stop, item.step)
        )
    is_device = isinstance(item, torch.device) or (isinstance(item, str) and item == "cpu")
    return _Blank.DEVICE if is_device else item


def _filled(form: Any, tensors: Iterator[Any], numbers: Iterator[Any], device: torch.device) -> Any:
    if isinstance(form, _Blank):
        return (
            device if form is _Blank.DEVICE else next(tensors if form is _Blank.TENSOR else numbers)
        )
    if not isinstance(form, tuple):
        return form
    kind, parts = form
    if kind is dict:
        return {key: _filled(it, tensors, numbers, device) for key, it in parts}
    items = [_filled(it, tensors, numbers, device) for it in parts]
    return slice(*items) if kind is slice else kind(items)


def name_of_function(function: Any) -> str:
    """A property's getter has the name of the property."""
    name: str = getattr(function, "__name__", "")
    return getattr(function.__self__, "__name__", name) if name == "__get__" else name


def tensors_in(result: Any) -> list[torch.Tensor]:
    """The tensors that a call returns."""
    if isinstance(result, list | tuple):
        return [it for item in result for it in tensors_in(item)]
    return [result] if isinstance(result, torch.Tensor) else []
