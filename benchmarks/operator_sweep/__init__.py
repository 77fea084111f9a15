"""The operator sweep, from which each target learns what it knows."""
