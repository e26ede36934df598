"""PyTorch. It is imported only once a module is in hand."""
