"""Inputs with some features absent, and the model's outputs for them."""
