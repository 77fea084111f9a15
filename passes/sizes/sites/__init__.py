"""Where each operator keeps its sizes, and what they may stand for.

A site names its slots, offers candidates, and says how to write the answer. The engine applies
`--set` and `--assume`, grades, and reports.
"""
