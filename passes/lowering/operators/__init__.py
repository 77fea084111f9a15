"""Standard operators, written with simpler ones."""
