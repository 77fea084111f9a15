"""Where a dim came from, and the ways to regroup its factors."""
