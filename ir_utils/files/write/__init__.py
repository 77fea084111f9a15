"""From an ir.Model to a message, or to files that are replaced in one step."""
