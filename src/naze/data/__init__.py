"""Tables, photos and words as the user holds them. Nothing here knows of a model."""
