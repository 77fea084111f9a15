"""What the operator sweep found out about IREE, and how it applies to a node."""
