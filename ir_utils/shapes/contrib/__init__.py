"""Shape rules for operators outside the standard."""
