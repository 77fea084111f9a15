"""What is known from outside the graph's nodes: annotations, flags and examples."""
