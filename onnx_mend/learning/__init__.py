"""Learns how a model depends on its sizes, from its programs at several fixed sizes."""
