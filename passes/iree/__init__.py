"""Workarounds for IREE."""
