"""Programs that make a folded tensor at any size, and how they are found from its content.

`terms` is the language and `fitting.fit` the entry. Each other file is one family of programs.
"""
