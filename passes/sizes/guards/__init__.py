"""Refusals alone: signs that a consistent graph is still not the one that was meant."""
