"""Solves the element types of a whole graph with the fewest changes.

`ties` reads from the schemas which values must have one type, and `check` tests that quickly.
For a graph that fails, `promotion` finds the types that each tie could take, `costs` prices them,
`labelling` finds the cheapest, `doubts` finds those that could change the meaning, `edits` writes
them, and `solution` reports each change.
"""
