"""Kernels that find the cheapest changes which bring a model's score to a goal."""
