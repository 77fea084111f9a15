"""Where each operator keeps its sizes, and what they may stand for."""
