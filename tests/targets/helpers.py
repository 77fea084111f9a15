"""Takes small graphs through the workarounds, onnxruntime and the real IREE."""

import importlib.metadata
import importlib.util
import os
import tempfile
from pathlib import Path

import numpy as np
import pytest

import onnx_mend
from onnx_mend.ir_utils.diagnostics import Severity
from onnx_mend.verification.backends.choosing import backend_named
from tests.support import assert_same_results, run


def _needs(module, extra):
    is_absent = importlib.util.find_spec(module) is None and not os.environ.get("CI")
    return pytest.mark.skipif(is_absent, reason=f"the extra onnx-mend[{extra}] is not installed")


needs_iree, needs_torch_mlir = _needs("iree", "iree"), _needs("torch_mlir", "torch-mlir")


def iree_version():
    """The installed release, such as 3.14."""
    return ".".join(importlib.metadata.version("iree-base-compiler").split(".")[:2])


def apply(model, passes):
    """The result of the passes, whatever they report."""
    return onnx_mend.run_passes(model, passes, force=True)


def findings(result, severity):
    """The code and the node of each diagnostic of one severity."""
    return [(found.code, found.node) for found in result.diagnostics if found.severity is severity]


def rewritten(model, passes, *all_feeds):
    """The model after passes that must mend something and keep onnxruntime's results."""
    result = apply(model, passes)
    assert not findings(result, Severity.ERROR)
    assert findings(result, Severity.REPAIR)
    for feeds in all_feeds:
        assert_same_results(result.model, model, **feeds)
    return result.model


def legalized(model):
    """The model as `repair --target iree` leaves a healthy one."""
    return onnx_mend.run_passes(model, "cleanup,iree,annotate").model


def assert_right_in_iree(model, reference, *all_feeds):
    assert_right_in("iree", model, reference, *all_feeds)


def assert_right_in(backend, model, reference, *all_feeds):
    """One compiled module gives what onnxruntime gives for the reference, for all the inputs."""
    with tempfile.TemporaryDirectory() as folder:
        module = backend_named(backend)(model, Path(folder), 600)
        module.import_model()
        module.compile()
        for feeds in all_feeds:
            outputs = module.run(feeds).values()
            for actual, expected in zip(outputs, run(reference, **feeds), strict=True):
                slack = 1e-3 if expected.dtype.kind == "f" else 0
                np.testing.assert_allclose(actual, expected, slack, slack / 10, strict=True)
