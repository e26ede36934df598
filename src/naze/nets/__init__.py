"""The inside of PyTorch networks. Only `network` can be imported without PyTorch."""
