"""The user's model behind one call, with one adapter for each library."""
