"""The inside of PyTorch networks. Nothing here can be imported without PyTorch."""
