"""The compiled loops over trees."""
