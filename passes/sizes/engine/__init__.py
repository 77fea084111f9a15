"""The walk, its equations and decisions, and the search among them. It knows no operator."""
