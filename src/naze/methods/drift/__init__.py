"""Why the mean output moved between two sets of rows."""
