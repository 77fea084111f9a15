"""What a tracer has left in the dims that were dynamic at export, which no repair restores."""
