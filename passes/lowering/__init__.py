"""Rewrites of ONNX nodes into plainer ONNX, and tests of a node's form. They know no compiler."""
