"""PyTorch's operators. A row has the name and the parameters of its schema there."""
