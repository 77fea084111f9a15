"""The compilers that `--backend` drives."""
