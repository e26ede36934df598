"""Models, tables and the plumbing that every method shares."""
