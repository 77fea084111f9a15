"""ONNX's operator cases through `--target iree`, import, compile and run."""
