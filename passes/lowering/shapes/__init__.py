"""Lowerings that spell out what dynamic dims leave open."""
