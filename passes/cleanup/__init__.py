"""Passes that make a graph smaller."""
