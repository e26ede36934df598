"""The kinds of input, and how each is sampled, masked, fed to a network and laid out in a result."""
