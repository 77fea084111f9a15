"""Repair broken ONNX exports."""
