"""Checks a ModelProto, and sets right what onnx-ir could not hold."""
