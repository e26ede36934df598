"""Fairness: whether a model treats groups of people alike."""
