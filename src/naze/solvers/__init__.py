"""Estimators that see a game or a sample, never a model."""
