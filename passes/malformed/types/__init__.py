"""Solves the element types of a whole graph with the fewest changes.

`ties` reads from the schemas which values must have one type, and `check` tests that quickly.
For a graph that fails, `promotion` finds the types that each tie could take, of which `widths`
allows those that hold its values. `costs` prices them, and `labelling` finds the cheapest. `logic`,
`zero_points` and `doubts` ask where a fault has two meanings. `edits` writes the changes, and
`solution` reports each.
"""
