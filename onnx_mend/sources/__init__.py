"""Uses the program that a model was exported from: to test a model, to mend it, or to export it."""
