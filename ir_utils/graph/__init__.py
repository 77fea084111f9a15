"""What nodes, tensors and annotations say by themselves, with no analysis."""
