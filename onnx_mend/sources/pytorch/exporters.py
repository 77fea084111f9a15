"""Calls PyTorch's two exporters, quietly."""

from __future__ import annotations

import contextlib
import io
import logging
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx_ir as ir
import torch

OPSET = 18

Axes = Mapping[str, Mapping[int, str]]


def with_torchscript(
    module: torch.nn.Module,
    inputs: Mapping[str, Any],
    outputs: Sequence[str],
    axes: Axes,
    is_exact: bool = False,
) -> ir.Model:
    """Folding is off, so programs stay programs. If `is_exact`, raises at a value that is baked."""
    module.input_names = list(inputs)
    # Each export switches on a log that prints the whole graph after a failure, past sys.stdout.
    module.register_forward_pre_hook(lambda *_: torch._C._jit_set_onnx_log_enabled(False))
    with tempfile.TemporaryDirectory() as folder, _quiet():
        if is_exact:
            warnings.filterwarnings("error", category=torch.jit.TracerWarning)
            torch.jit.TracerWarning.ignore_lib_warnings()
        if any(isinstance(it, torch.jit.ScriptModule) for it in module.modules()):
            module = torch.jit.trace(module, tuple(inputs.values()), check_trace=False)
        path = Path(folder, "model.onnx")
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            str(path),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={name: dict(it) for name, it in axes.items()},
            opset_version=OPSET,
            do_constant_folding=False,
            dynamo=False,
        )
        return ir.external_data.load_to_model(ir.load(path))


def with_dynamo(
    module: torch.nn.Module, inputs: Mapping[str, Any], outputs: Sequence[str], axes: Axes
) -> ir.Model:
    """An input that is a Python integer becomes a scalar input."""
    module.input_names, free = list(inputs), torch.export.Dim.AUTO
    shapes = tuple(
        free if isinstance(it, int) else dict.fromkeys(axes.get(name, ()), free) or None
        for name, it in inputs.items()
    )
    with _quiet():
        program = torch.onnx.export(
            module,
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=(shapes,) if axes else None,
            opset_version=OPSET,
            optimize=False,
            verbose=False,
            dynamo=True,
        )
    model: ir.Model = program.model
    return model


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Most ways that are tried fail, and their complaints would bury the result."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            contextlib.redirect_stderr(io.StringIO()),
            contextlib.redirect_stdout(io.StringIO()),
            torch.no_grad(),
        ):
            yield
    finally:
        logging.disable(level)
