"""Shape rules for the standard operators."""
