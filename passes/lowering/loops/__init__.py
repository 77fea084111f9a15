"""Lowerings of Loop, Scan and the recurrent operators."""
