"""Contracts: which axes of a model must be dynamic, under which names, and up to what size."""

from onnx_mend.contracts.limits import store_limits, stored_limits

__all__ = ["store_limits", "stored_limits"]
