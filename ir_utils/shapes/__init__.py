"""Shape analysis."""
