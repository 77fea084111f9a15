"""One module for each check of a repair."""
