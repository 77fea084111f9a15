"""Runs a copy of a torch.nn.Module, and never the user's own."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.files import ModelSource
from onnx_mend.sources.calling import named_results
from onnx_mend.sources.pytorch.exporters import with_dynamo, with_torchscript
from onnx_mend.sources.source import Source, describe
from onnx_mend.verification.results import Feeds


class TorchSource(Source):
    """Each call gets a fresh copy, since a module may cache what it made for its last sizes."""

    keys_bind = False

    def __init__(
        self, module: torch.nn.Module, exporter: Callable[..., ModelSource] | None
    ) -> None:
        try:
            with torch.no_grad():  # a scripted module copies its parameters with `clone`
                own = copy.deepcopy(module, _computed_tensors(module)).cpu().eval()
        except Exception as error:
            raise UsageError(f"the module cannot be copied: {describe(error)}") from error
        for parameter in own.parameters():
            parameter.requires_grad = False
        super().__init__(own, exporter)
        self.module: torch.nn.Module = own
        self.answers: dict[str, bool | None] = {}
        """For each line that reads the data: the outcome of its test, or None if it has no one."""
        self.may_be_traced = False
        """Whether a recording showed that TorchScript would bake no data into an export."""

    @property
    def entry(self) -> Callable[..., Any]:
        """The function whose parameters name the inputs."""
        forward: Callable[..., Any] = self.module.forward
        return forward

    @property
    def can_export(self) -> bool:
        """PyTorch has exporters."""
        return True

    @property
    def is_exported_as_typed(self) -> bool:
        """A file may have been converted since."""
        return self.given is not None and self.exporter is None

    def fresh(self, copies: dict[int, Any] | None = None) -> Flattened:
        """A copy that shares the parameters. `copies` gets each thing's copy, by the thing's id."""
        copies = {} if copies is None else copies
        copies.update({id(it): it for it in self.module.parameters()})
        return Flattened(copy.deepcopy(self.module, copies), self)

    def tensors(self, feeds: Feeds) -> dict[str, torch.Tensor]:
        """The inputs. Those of a model that was converted to float16 get the module's own type."""
        floats = (it.dtype for it in self.module.parameters() if it.is_floating_point())
        own = next(floats, torch.float32) if self.given is None else torch.float16
        made = {name: torch.from_numpy(np.array(array)) for name, array in feeds.items()}
        return {name: it.to(own) if it.dtype == torch.float16 else it for name, it in made.items()}

    def as_array(self, array: Any) -> Any:
        """A tensor as a numpy array."""
        if not torch.is_tensor(array):
            return np.array(array)
        if array.dtype == torch.bfloat16:
            raise UsageError("bfloat16 inputs and outputs cannot be compared; call .float() first")
        return np.array(array.detach().cpu().resolve_conj().numpy())

    def export(self, feeds: Feeds) -> ModelSource:
        """A static export. TorchScript is many times faster, where it works."""
        if self.exporter is not None:
            return super().export(feeds)
        if self.may_be_traced and not self.answers:
            with contextlib.suppress(Exception):
                return with_torchscript(self.fresh(), self.tensors(feeds), self.outputs, {})
        self.may_be_traced = False
        return with_dynamo(self.fresh(), self.tensors(feeds), self.outputs, {})

    def _call(self, feeds: Feeds) -> Any:
        with as_exported():
            return self.fresh().call(self.tensors(feeds))

    def _apply(self, function: Callable[..., Any], feeds: Feeds) -> Any:
        assert self.convention is not None
        args, kwargs = self.convention(self.tensors(feeds))
        return function(*args, **kwargs)


class Flattened(torch.nn.Module):
    """The module with the model's interface: tensors in, and a tuple of tensors out."""

    def __init__(self, model: torch.nn.Module, source: TorchSource) -> None:
        super().__init__()
        assert source.convention is not None
        self.model, self._convention, self._outputs = model, source.convention, source.outputs
        self.input_names: list[str] = []
        self.eval()

    def call(self, tensors: Mapping[str, torch.Tensor]) -> Any:
        """Whatever the module returns."""
        args, kwargs = self._convention(tensors)
        return self.model(*args, **kwargs)

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """The outputs in order, for inputs in the order of `input_names`."""
        result = self.call(dict(zip(self.input_names, tensors)))
        return tuple(named_results(result, self._outputs, keys_bind=False).values())


@contextlib.contextmanager
def as_exported() -> Iterator[None]:
    """No exporter takes the fast path of attention, which writes zeros at padded positions."""
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with torch.no_grad():
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)


def _computed_tensors(module: torch.nn.Module) -> dict[int, Any]:
    """Copies of what an earlier call left behind with a gradient, which deepcopy refuses."""
    held = (it for part in module.modules() for it in (*vars(part).values(), *part.buffers(False)))
    return {id(it): it.detach().clone() for it in held if torch.is_tensor(it) and not it.is_leaf}
