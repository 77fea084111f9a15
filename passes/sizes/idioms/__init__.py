"""What one kind of model is known to do. The general sites know nothing of these."""
