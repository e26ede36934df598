"""The result types, and the file format that holds them."""
