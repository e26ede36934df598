"""The plumbing that everything shares: errors, batches, threads, seeds, files and language."""
