"""The sequence suite: the language and speech models of transformers that shrink to toys."""
