"""Passes that repair faults."""
