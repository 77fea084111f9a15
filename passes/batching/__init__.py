"""Gives a model that was exported at batch 1 a dynamic batch, with a rule for each operator."""
