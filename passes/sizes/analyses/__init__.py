"""What several sites need to know of a kind of model. Each is read through `Walk.shared`."""
