"""LIME: a simple model fitted to a model's outputs around one input."""
