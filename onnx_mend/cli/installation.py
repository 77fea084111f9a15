"""Notices an onnxruntime that pip has written over another."""

from __future__ import annotations

import importlib.util
from pathlib import Path

_BUILDS = ("gpu", "directml", "openvino", "qnn", "rocm", "migraphx", "cann", "training")


def overwritten_runtime() -> str | None:
    """What to do, if the CPU build shares its folder with another. pip does not say so."""
    spec = importlib.util.find_spec("onnxruntime")
    if spec is None or spec.origin is None:
        return None
    packages = Path(spec.origin).parent.parent
    installed = {path.name.partition("-")[0] for path in packages.glob("onnxruntime*.dist-info")}
    other = next((build for build in _BUILDS if f"onnxruntime_{build}" in installed), None)
    if other is None or "onnxruntime" not in installed:
        return None
    return (
        f"onnxruntime and onnxruntime-{other} are both installed, and one has overwritten the "
        f"other. To get the second back: pip uninstall onnxruntime onnxruntime-{other} && "
        f"pip install onnxruntime-{other}"
    )
