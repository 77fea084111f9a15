"""Verification with onnxruntime."""
