"""Shortcuts: what a model relies on that it should not."""
