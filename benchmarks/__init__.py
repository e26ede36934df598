"""Timings of naze beside its peers. Run ``python -m benchmarks --help``."""
