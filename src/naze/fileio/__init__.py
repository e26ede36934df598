"""Tables, texts and results as files."""
