"""From a path or a message to an ir.Model."""
