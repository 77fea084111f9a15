"""onnxruntime's own operators, written with standard ones."""
