"""The amounts of memory that decide how models are run."""

MAX_MEMORY = 8 << 30
"""What a child may allocate, beside the weights that it maps."""

LARGE_MODEL_BYTES = 16 << 20
"""From these weights on, runs win back the fifth of a second that a second process costs."""
