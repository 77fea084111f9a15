"""Workarounds for Loop and the recurrent operators."""
