"""The pass manager, the named pipelines and the passes."""
