"""Lowerings of the operators that read between the pixels of an image."""
