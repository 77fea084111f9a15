"""Workarounds for standard operators that IREE lacks or gets wrong."""
