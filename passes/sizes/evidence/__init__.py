"""What is known from outside the graph's nodes. It reaches the solver as one `Evidence`."""
