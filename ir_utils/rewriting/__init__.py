"""Edits graphs, and turns dims into nodes. Passes edit through the `Rewriter`."""
