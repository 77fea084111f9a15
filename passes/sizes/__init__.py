"""The solver for every literal that stands where an expression of the input dims belongs."""
