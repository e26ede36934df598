"""Changed forward or backward rules, applied to a network's operations."""
