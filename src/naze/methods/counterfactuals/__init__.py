"""The fewest and smallest changes to a row that bring the model to another outcome."""
