"""Chooses the sizes at which a model is run."""
