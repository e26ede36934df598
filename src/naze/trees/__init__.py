"""Tree models as flat arrays, and the kernels that walk them."""
