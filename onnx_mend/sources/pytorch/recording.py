"""Records the torch functions that a module calls, while its Python code runs as it always does."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import io
import os
import sys
import time
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from onnx_mend.learning.drafts import CannotLearn
from onnx_mend.learning.formulas import Number, Sizes
from onnx_mend.learning.learner import OutOfReach
from onnx_mend.learning.traces import Made, ProgramTrace, Step
from onnx_mend.sources.pytorch.calls import TorchCall, name_of_function, tensors_in
from onnx_mend.sources.pytorch.modules import TorchSource, as_exported
from onnx_mend.sources.pytorch.watched import Margins, Watched

_SMALL = 1024
"""Without data, a tensor this small is still computed: the module may read its entries."""
_FEW_ENTRIES = 16
_READERS = frozenset(
    {"item", "tolist", "numpy", "equal", "allclose", "is_nonzero", "data_ptr"}
    | {"__bool__", "__int__", "__float__", "__index__", "__array__", "__contains__"}
)
_DESCRIPTIONS = frozenset({"shape", "size", "numel", "dim", "ndim", "dtype", "device", "__len__"})
_KEEP_SHAPE = frozenset(
    {"layer_norm", "group_norm", "batch_norm", "instance_norm", "rms_norm", "normalize", "softmax"}
    | {"gelu", "silu", "relu", "leaky_relu", "prelu", "mish", "sigmoid", "tanh", "roll", "cpu"}
)
"""Without data, these need not run. Their meta kernels take milliseconds."""
_RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu")
_PLUMBING = tuple(os.path.dirname(it) for it in (torch.__file__, __file__))


@dataclass
class Recording:
    """The program of a trace. The operation of each step is a `TorchCall`."""

    constants: dict[Hashable, torch.Tensor] = field(default_factory=dict)
    needs: list[str] = field(default_factory=list)
    """What each output past the module's own stands for: it is 0 where the data meet that."""


@dataclass(frozen=True)
class Allowance:
    """What one recording may cost."""

    steps: int
    seconds: float


def record(
    source: TorchSource, inputs: Mapping[str, torch.Tensor], sizes: Sizes, allowance: Allowance
) -> ProgramTrace:
    """Inputs on the meta device make a recording cheap at any size. Raises what the module does."""
    copies: dict[int, Any] = {}
    module = source.fresh(copies)
    module.input_names = list(inputs)
    originals = {id(copies[id(it)]): it for it in copies[id(copies)] if torch.is_tensor(it)}
    originals |= {id(it): it for it in source.module.parameters()}
    recorder = _Recorder(source, inputs, originals, allowance)
    with as_exported(), contextlib.redirect_stdout(io.StringIO()), recorder:
        results = module(*inputs.values())
    outputs = [*map(recorder.name_of, results), *recorder.checks]
    steps, outputs = _needed(recorder.steps, outputs)
    shapes: dict[Hashable, Any] = {name: tuple(it.shape) for name, it in inputs.items()}
    return ProgramTrace(
        sizes, shapes, steps, tuple(outputs), recorder.recording, dict(recorder.margins)
    )


class _Recorder(torch.overrides.TorchFunctionMode):
    def __init__(
        self,
        source: TorchSource,
        inputs: Mapping[str, torch.Tensor],
        originals: Mapping[int, torch.Tensor],
        allowance: Allowance,
    ) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self.checks: list[Made] = []
        self._source = source
        self.recording, self.margins = Recording(), Margins()
        self._originals, self._most_steps = originals, allowance.steps
        self._deadline = time.thread_time() + allowance.seconds
        self._has_data = not any(it.is_meta for it in inputs.values())
        self._names: dict[int, Hashable] = {id(it): name for name, it in inputs.items()}
        self._alive: dict[int, weakref.ref[torch.Tensor]] = {}
        self._from_inputs: set[Hashable] = set(inputs)

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if (name := name_of_function(function)) in _DESCRIPTIONS:
            return self._described(name, function(*args, **(kwargs or {})))
        call, tensors, numbers = TorchCall.of(function, args, kwargs or {})
        if len(self.steps) > self._most_steps or time.thread_time() > self._deadline:
            raise OutOfReach
        reads = tuple(map(self.name_of, tensors))
        has_inputs = not self._from_inputs.isdisjoint(reads)
        if call.name in _READERS and has_inputs:
            return self._answer(call, tensors[0])
        result = self._run(call, tensors, numbers)
        if call.is_in_place and tensors:
            self._add(call, reads, numbers, [])
            self._from_inputs |= {reads[0]} if has_inputs else set()
            return None if result is None else tensors[0]
        if torch.is_tensor(result) and any(result is it for it in tensors):
            result = result.detach()  # at other sizes, as with `contiguous`, it may be a copy
        if call.name == "interpolate" and (kwargs or {}).get("scale_factor") is not None:
            # The size follows from the factor in double precision, which a formula need not match.
            sized = {**(kwargs or {}), "size": tuple(result.shape[2:])}
            call, _, numbers = TorchCall.of(function, args, sized)
        if results := tensors_in(result):
            made = self._add(call, reads, numbers, results)
            self._from_inputs |= set(made) if has_inputs else set()
        return result

    def name_of(self, tensor: torch.Tensor) -> Hashable:
        """A tensor that no step made is the module's own, or came from outside of torch."""
        if id(tensor) in self._names:
            return self._names[id(tensor)]
        original = self._originals.get(id(tensor))
        if original is None and tensor.is_meta:
            message = "compiled code, such as a scripted function, hides what it does with the data"
            raise CannotLearn(message, _place_in_code(), "call the plain Python function instead")
        if original is None and tensor.numel() <= _FEW_ENTRIES and not tensor.is_complex():
            call, _, numbers = TorchCall.of(
                torch.tensor, (tensor.tolist(),), {"dtype": tensor.dtype}
            )
            return self._add(call, (), numbers, [tensor])[0]
        if original is None and bool((tensor == tensor.flatten()[0]).all()):
            filling = tuple(tensor.shape), tensor.flatten()[0].item()
            call, _, numbers = TorchCall.of(torch.full, filling, {"dtype": tensor.dtype})
            return self._add(call, (), numbers, [tensor])[0]
        if original is None:
            original = tensor.detach().clone()
            content = original.contiguous().view(-1).view(torch.uint8).numpy()
            name: Hashable = tensor.shape, tensor.dtype, hashlib.sha256(content).digest()
        else:
            name = id(original)
        self.recording.constants[name] = original
        self._remember(tensor, name)
        return name

    def _answer(self, call: TorchCall, tensor: torch.Tensor) -> bool:
        """Python reads the data. The model can check a test that always has one outcome."""
        place, answers = _place_in_code(), self._source.answers
        if call.name == "__bool__" and not tensor.is_meta:
            answer = bool(tensor)
            answers[place] = answer if answers.setdefault(place, answer) == answer else None
        if call.name != "__bool__" or (expected := answers.get(place)) is None:
            answers[place] = None
            raise CannotLearn(
                "Python code reads a value that depends on the data, and no graph can follow that",
                place,
                "use torch.where, or other tensor operations",
            )
        check, _, _ = TorchCall.of(_differs, (tensor, expected), {})
        self.checks += self._add(check, (self.name_of(tensor),), [], [torch.zeros(())])
        self.recording.needs.append(f"the test at {place} is {str(expected).lower()}")
        return expected

    def _remember(self, tensor: torch.Tensor, name: Hashable) -> None:
        """The next tensor may get the id of one that has gone."""
        key = id(tensor)
        self._names[key] = name
        self._alive[key] = weakref.ref(tensor, lambda _: self._names.pop(key, None))

    def _described(self, name: str, answer: Any) -> Any:
        if name == "device":
            return torch.device("cpu")
        if isinstance(answer, torch.Size):
            return torch.Size([Watched(it, self.margins) for it in answer])
        return Watched(answer, self.margins) if name in ("size", "numel") else answer

    def _run(self, call: TorchCall, tensors: list[torch.Tensor], numbers: list[Number]) -> Any:
        if not self._has_data and call.name not in _READERS:
            if call.name in _KEEP_SHAPE and tensors[0].is_meta:
                return tensors[0]
            if call.name in _RECURRENT and tensors[0].is_meta:
                return _recurrent(call, tensors, numbers)
            is_known = not any(it.is_meta for it in tensors)
            with contextlib.suppress(*[Exception] * is_known), torch.device("meta"):
                hollow = [it.to("meta") if it.dim() else it for it in tensors]
                args, kwargs = call.arguments(hollow, numbers, "meta")
                is_scalar = bool(tensors) and not any(it.is_meta for it in hollow)
                result = None if is_scalar and call.is_in_place else call.function(*args, **kwargs)
                if not is_known or any(it.numel() > _SMALL for it in tensors_in(result)):
                    return result
        args, kwargs = call.arguments(tensors, numbers)
        return call.function(*args, **kwargs)

    def _add(
        self,
        call: TorchCall,
        reads: tuple[Hashable, ...],
        numbers: list[Number],
        results: list[Any],
    ) -> list[Made]:
        made = [Made(len(self.steps), index) for index in range(len(results))]
        for tensor, name in zip(results, made):
            self._remember(tensor, name)
        shapes = tuple(tuple(it.shape) for it in results)
        place, idle = f"{call.name} at {_place_in_code()}", call.idle(numbers)
        self.steps.append(Step(call, None, place, reads, tuple(numbers), shapes, idle))
        return made


def _recurrent(call: TorchCall, tensors: list[torch.Tensor], numbers: list[Number]) -> Any:
    """The meta kernel loops over the steps in Python, so it gets only one."""
    (steps, *rest), kwargs = call.arguments([it.to("meta") for it in tensors], numbers, "meta")
    is_batch_first = rest[-1]
    outputs, *states = call.function(steps.narrow(int(is_batch_first), 0, 1), *rest, **kwargs)
    return outputs.new_empty(*steps.shape[:2], outputs.shape[2]), *states


def _differs(test: torch.Tensor, expected: bool) -> torch.Tensor:
    outcome = test.bool().long().sum()
    return 1 - outcome if expected else outcome


def _needed(steps: list[Step], outputs: list[Hashable]) -> tuple[list[Step], list[Hashable]]:
    """Without the steps whose results only Python reads. One that works in place has no result."""
    live = {it.step for it in outputs if isinstance(it, Made)}
    for index, step in reversed(list(enumerate(steps))):
        if index in live or not step.shapes:
            live |= {index, *(it.step for it in step.reads if isinstance(it, Made))}
    places = {old: new for new, old in enumerate(sorted(live))}

    def moved(name: Hashable) -> Hashable:
        return Made(places[name.step], name.result) if isinstance(name, Made) else name

    kept = (steps[it] for it in places)
    if len(places) < len(steps):
        kept = (dataclasses.replace(it, reads=tuple(map(moved, it.reads))) for it in kept)
    return list(kept), list(map(moved, outputs))


def _place_in_code() -> str:
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PLUMBING):
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
