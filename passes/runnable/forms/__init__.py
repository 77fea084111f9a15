"""Standard nodes in a form that runtimes reject."""
