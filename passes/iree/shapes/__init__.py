"""Workarounds for how IREE treats dynamic dims."""
