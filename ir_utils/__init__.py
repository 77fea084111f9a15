"""Dims, shapes, graph editing and model files: what the passes are built from."""
