"""Runs models with onnxruntime in child processes, where a crash or a hang is only an error."""
