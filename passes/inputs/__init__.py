"""What the user asks of the inputs: their shapes and their values."""
