"""Tensors whose bytes stay in a file, and how they are found and swapped."""
