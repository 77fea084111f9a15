"""PyTorch modules as sources. Nothing outside this folder imports torch."""
