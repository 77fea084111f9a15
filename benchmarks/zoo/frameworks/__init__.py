"""Families that are written in JAX and in Keras, and their exporters."""
