"""Computes what a node gives for constant inputs."""
