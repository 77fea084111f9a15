"""The compilers that `--target` names: what each lacks, and the passes that act on that."""
