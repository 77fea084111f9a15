"""Operators that are not standard ONNX, each with the standard nodes that equal it."""
