"""Quantised operators, computed on the levels as floats."""
